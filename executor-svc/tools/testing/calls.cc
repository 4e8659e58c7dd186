#include "executor-svc/tools/testing/calls.h"

#include "common/async/task.h"
#include "executor-svc/tools/toolbox.h"
#include "operations/catalog/catalog.h"

namespace tollbox::executor::tools {

using test::Must;

std::string Answer(std::string_view tool, const json::Object& arguments) {
  const operations::Operation& operation = *Must(operations::FindTool(tool));
  const operations::Call call{.arguments = arguments, .dry_run = true};
  const absl::StatusOr<job::v1::Job> job = operation.Qualify(call);
  if (!job.ok()) return absl::StrCat("refused: ", job.status().message());

  static Toolbox toolbox({});
  const absl::StatusOr<job::v1::Outcome> outcome = SyncWait(toolbox.Run(*job, {}));
  if (absl::IsInvalidArgument(outcome.status())) {
    return absl::StrCat("refused: ", outcome.status().message());
  }
  const json::Value result = operation.render(call, *job, Must(outcome))["result"];
  if (const std::string* error = result["error"].AsString()) return "failed: " + *error;
  return result["output"].AsString() ? *result["output"].AsString() : json::Write(result["output"]);
}

std::string Answer(std::string_view tool, std::string_view arguments_json) {
  return Answer(tool, *Must(json::Parse(arguments_json)).AsObject());
}

std::string Repeat(std::string_view text, size_t times) {
  std::string repeated;
  for (size_t i = 0; i < times; ++i) repeated += text;
  return repeated;
}

std::string Jumble(std::mt19937& random, std::span<const std::string_view> pieces, size_t most) {
  std::string text;
  for (size_t left = random() % (most + 1); left > 0; --left) {
    text += pieces[random() % pieces.size()];
  }
  return text;
}

}  // namespace tollbox::executor::tools
