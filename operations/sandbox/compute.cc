#include "operations/sandbox/compute.h"

#include <absl/status/status_macros.h>
#include <google/protobuf/util/time_util.h>

#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"
#include "operations/sandbox/output.h"
#include "operations/sandbox/workspace.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using google::protobuf::util::TimeUtil;
using job::v1::Outcome;

constexpr const char* kName = "tool_compute_sandbox";
constexpr int kSeconds = 5;
constexpr size_t kKeptStdoutBytes = 50'000;
// Room for the greatest result that the guest reports, and for its notes before that.
constexpr int64_t kReportBytes = (1 << 20) + (1 << 10);

constexpr std::string_view kComputeSchema = R"({
  "type": "object",
  "required": ["python_code"],
  "properties": {
    "python_code": {
      "type": "string",
      "description": "Python 3.12 that reads input_data and assigns result. It may not use import, open, eval, exec, os, sys, classes or dunder attributes."
    },
    "input_data": {"description": "Any JSON value. None if absent."}
  }
})";

absl::StatusOr<job::v1::Job> PlanCompute(const Call& call) {
  ABSL_ASSIGN_OR_RETURN(const std::string_view code, ReadCode(call.arguments, "python_code"));
  job::v1::Job job;
  job.set_price_class(kName);
  job::v1::Command& command = *job.mutable_command();
  command.set_runtime(job::v1::RUNTIME_PYTHON_ROUTE);
  command.set_code(code);
  command.set_standard_input(json::Write(call.arguments["input_data"]));
  command.set_working_directory(kWorkspace);
  command.set_forbid_network(true);

  const Ceilings& most = call.ceilings;
  job::v1::Limits& limits = *job.mutable_limits();
  limits.mutable_wall_time()->set_seconds(kSeconds);
  limits.mutable_cpu_time()->set_seconds(int64_t{2} * kSeconds);
  limits.set_memory_bytes(most.memory_bytes);
  limits.set_processes(most.processes);
  limits.set_disk_bytes(most.disk_bytes);
  limits.set_kept_output_bytes(kReportBytes);
  limits.set_output_bytes(most.output_bytes + kReportBytes);
  return job;
}

// The guest's reports are lines of JSON on standard error, and the last one stands.
json::Value LastReport(std::string_view reports) {
  if (!reports.ends_with('\n')) return nullptr;
  reports.remove_suffix(1);
  return json::Parse(reports.substr(reports.rfind('\n') + 1), 2 * json::kMaxDepth)
      .value_or(nullptr);
}

struct Failure {
  std::string_view type;
  std::string message;
};

std::optional<Failure> FailureOf(const Outcome& outcome, const json::Value& report) {
  const std::string message(report["error"].Text());
  // Only the executor can say that code was rejected. Code that has started can write any report.
  if (outcome.rejected()) {
    const bool forbidden = report["error_type"].Text() == "security_error";
    return Failure{forbidden ? "security_error" : "syntax_error", message};
  }
  const std::optional<int64_t> line = report["line"].AsInteger();
  switch (outcome.limit_exceeded()) {
    case job::v1::LIMIT_UNSPECIFIED:
      break;
    case job::v1::LIMIT_WALL_TIME:
    case job::v1::LIMIT_CPU:
      return Failure{"timeout_error",
                     absl::StrCat("The code did not finish in ", kSeconds, " seconds",
                                  line ? absl::StrCat(" (last seen at line ", *line, ")") : "")};
    case job::v1::LIMIT_MEMORY:
      return Failure{"runtime_error", "MemoryError: the code ran out of memory"};
    default:
      return Failure{"runtime_error", absl::StrCat("The code passed its limit on ",
                                                   LimitName(outcome.limit_exceeded()).Text())};
  }
  if (!message.empty()) return Failure{"runtime_error", message};
  if (report["finished"].AsBool() == true) return std::nullopt;
  return Failure{"runtime_error",
                 absl::StrCat("Python ended early, with exit code ", outcome.exit_code())};
}

json::Value RenderCompute(const Call&, const job::v1::Job&, const Outcome& outcome) {
  const json::Value report = LastReport(outcome.standard_error());
  const std::optional<Failure> failure = FailureOf(outcome, report);
  const std::string_view printed = outcome.standard_output();
  const bool truncated = printed.size() > kKeptStdoutBytes;
  return json::Object{
      {"success", !failure},
      {"result", failure ? json::Value() : report["result"]},
      {"stdout", StreamText(printed.substr(0, kKeptStdoutBytes), truncated)},
      {"truncated", truncated},
      {"limitExceeded", LimitName(outcome.limit_exceeded())},
      {"execution_time_ms", TimeUtil::DurationToMilliseconds(outcome.wall_time())},
      {"error_type", failure ? failure->type : json::Value()},
      {"error", failure ? failure->message : json::Value()},
  };
}

}  // namespace

Operation Compute() {
  return {
      .name = kName,
      .description =
          "Runs up to 5 seconds of Python in a fresh sandbox, and gives what it assigns to result. "
          "math, json, re, statistics, itertools, functools, collections, decimal, datetime, "
          "random, hashlib and base64 are loaded.",
      .route = "/tools/tool_compute_sandbox/run",
      .schema = Literal(kComputeSchema),
      .example = Literal(
          R"json({"python_code": "result = statistics.mean(input_data)", "input_data": [1, 2, 6]})json"),
      .price_classes = {kName},
      .plan = PlanCompute,
      .render = RenderCompute,
  };
}

}  // namespace tollbox::operations
