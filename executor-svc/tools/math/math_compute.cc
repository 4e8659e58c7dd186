#include <absl/status/status_macros.h>

#include "executor-svc/tools/math/expression.h"
#include "executor-svc/tools/math/functions.h"
#include "executor-svc/tools/pure.h"

namespace tollbox::executor::tools {
namespace math {
namespace {

Result Evaluate(const Step& step, Arguments arguments, const json::Value& variables) {
  if (step.kind == Step::Kind::kLiteral) return Number::Parse(step.text);
  const bool is_name = step.kind == Step::Kind::kName;
  if (is_name && !variables[step.text].IsNull()) {
    const json::Value& given = variables[step.text];
    return Number::Parse(given.AsNumber() ? given.AsNumber()->literal : given.Text());
  }
  ABSL_ASSIGN_OR_RETURN(const Function* function, FindFunction(step.text, is_name));
  const size_t least = function->least_arguments, most = function->most_arguments;
  if (arguments.size() < least || arguments.size() > most) {
    return Fail(function->name, " takes ", least, least < most ? absl::StrCat(" to ", most) : "",
                most == 1 ? " argument" : " arguments", ", not ", arguments.size(), ".");
  }
  return function->apply(arguments);
}

}  // namespace
}  // namespace math

Output MathCompute(const json::Value& arguments) {
  CpuBudget budget;
  ABSL_ASSIGN_OR_RETURN(const std::vector<math::Step> steps,
                        math::ParseExpression(arguments["expression"].Text()));
  std::vector<math::Number> stack;
  for (const math::Step& step : steps) {
    ABSL_RETURN_IF_ERROR(budget.Check());
    const math::Arguments taken = std::span(stack).last(step.arguments);
    ABSL_ASSIGN_OR_RETURN(math::Number result, math::Evaluate(step, taken, arguments["variables"]));
    stack.resize(stack.size() - step.arguments);
    stack.push_back(std::move(result));
  }
  return stack.back().ToString();
}

}  // namespace tollbox::executor::tools
