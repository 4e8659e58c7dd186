#include "executor-svc/tools/tools.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/rpc/time.h"
#include "executor-svc/stopwatch.h"
#include "executor-svc/tools/hash_generate.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools {
namespace {

struct Tool {
  std::string_view name;
  absl::StatusOr<json::Value> (*run)(const json::Value& arguments);
};

constexpr Tool kTools[] = {
    {"hash_generate", HashGenerate},
};

}  // namespace

absl::StatusOr<job::v1::Outcome> Run(const job::v1::Job& job) {
  const Stopwatch running;
  const Tool* tool = std::ranges::find(kTools, job.operation(), &Tool::name);
  if (tool == std::end(kTools)) {
    return absl::InvalidArgumentError(
        absl::StrCat("There is no tool ", text::Quote(job.operation()), "."));
  }
  ABSL_ASSIGN_OR_RETURN(const json::Value arguments, json::Parse(job.tool().arguments_json()));
  ABSL_ASSIGN_OR_RETURN(const json::Value output, tool->run(arguments));

  job::v1::Outcome outcome;
  outcome.set_tool_output_json(json::Write(output));
  outcome.mutable_isolation()->set_launcher("builtin");
  *outcome.mutable_wall_time() = rpc::ToProto(running.Elapsed());
  return outcome;
}

}  // namespace tollbox::executor::tools
