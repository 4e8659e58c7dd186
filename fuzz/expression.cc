// math_compute: its parser leaves one value on the stack, and whatever it takes can be evaluated.

#include "executor-svc/tools/math/expression.h"

#include <absl/log/absl_check.h>

#include "executor-svc/tools/pure.h"
#include "fuzz/target.h"
#include "libs/text/text.h"

namespace tollbox::fuzz {

namespace tools = executor::tools;

void Try(std::string_view input) {
  const auto steps = tools::math::ParseExpression(input);
  if (!steps.ok()) {
    ABSL_CHECK(absl::IsInvalidArgument(steps.status())) << steps.status();
    ABSL_CHECK(text::IsValidUtf8(steps.status().message()));
    return;
  }
  size_t depth = 0;
  for (const tools::math::Step& step : *steps) {
    ABSL_CHECK_GE(depth, step.arguments);
    depth = depth - step.arguments + 1;
  }
  ABSL_CHECK_EQ(depth, 1U);

  const tools::Output result = tools::MathCompute(
      json::Object{{"expression", input}, {"variables", json::Object{{"x", "-2.5"}, {"y", 0}}}});
  ABSL_CHECK(result.ok() || absl::IsInvalidArgument(result.status())) << result.status();
}

}  // namespace tollbox::fuzz
