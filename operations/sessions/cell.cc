#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>

#include <algorithm>

#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"
#include "operations/sandbox/output.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

using json::Object;
using json::Value;

constexpr size_t kMaxContextBytes = 64;
constexpr size_t kMaxCellCharacters = 1 << 20;
// 3 MiB of results, and room for an error.
constexpr int64_t kReportBytes = 3584 << 10;
// For an interpreter to start, and to heed its interrupt.
constexpr int64_t kBackstopSeconds = 30;
constexpr int kTimedOutCode = 124;

constexpr std::string_view kCellSchema = R"({
  "type": "object",
  "required": ["code"],
  "properties": {
    "code": {"type": "string", "description": "Its last expression is the result."},
    "language": {"type": "string", "enum": ["python", "javascript", "typescript", "bash"], "default": "python"},
    "context": {
      "type": "string",
      "default": "default",
      "description": "Cells with the same one share their variables."
    },
    "cwd": {"type": "string", "default": "/workspace", "description": "Where a new context starts."},
    "env": {
      "type": "object",
      "additionalProperties": {"type": ["string", "number", "boolean"]},
      "description": "Variables for this cell alone."
    },
    "describe": {"type": "boolean", "default": false, "description": "Give tables and figures as data too."},
    "timeout_ms": {
      "type": "integer",
      "minimum": 1000,
      "default": 30000,
      "description": "Then the cell is interrupted, and the variables stay."
    }
  }
})";

job::v1::Runtime RuntimeOf(std::string_view language) {
  if (language == "javascript") return job::v1::RUNTIME_NODE;
  if (language == "typescript") return job::v1::RUNTIME_TYPESCRIPT;
  return language == "bash" ? job::v1::RUNTIME_BASH : job::v1::RUNTIME_PYTHON;
}

absl::StatusOr<job::v1::Job> PlanCell(const Call& call) {
  const Value& arguments = call.arguments;
  ABSL_ASSIGN_OR_RETURN(const std::string_view code,
                        ReadCode(arguments, "code", kMaxCellCharacters));
  const std::string_view context = arguments["context"].Text();
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  if (context.size() > kMaxContextBytes || !std::ranges::all_of(context, is_plain)) {
    return Wrong("context must be at most 64 letters, digits, '-' and '_'.");
  }
  ABSL_ASSIGN_OR_RETURN(
      job::v1::Job job,
      SandboxExec().plan({.arguments = Object{{"command", "true"},
                                              {"cwd", arguments["cwd"]},
                                              {"env", arguments["env"]},
                                              {"timeout_ms", arguments["timeout_ms"]}},
                          .ceilings = call.ceilings}));
  job.set_price_class("sandbox_code");
  job::v1::Command& command = *job.mutable_command();
  command.clear_argv();
  command.set_code(code);
  job::v1::Cell& cell = *command.mutable_cell();
  cell.set_language(RuntimeOf(arguments["language"].Text()));
  cell.mutable_environment()->swap(*command.mutable_environment());
  cell.set_describe(arguments["describe"] == true);
  cell.set_context(context.empty() ? "default" : context);
  job::v1::Limits& limits = *job.mutable_limits();
  *cell.mutable_timeout() = limits.wall_time();
  limits.mutable_wall_time()->set_seconds(cell.timeout().seconds() + kBackstopSeconds);
  limits.set_artifact_bytes(kReportBytes);
  return job;
}

// The cell can write its own report, so only what has the promised shape is kept.
json::Array ResultsIn(const Value& report) {
  json::Array results;
  for (const Value& reported : Items(report["results"])) {
    Value result;
    for (const char* format :
         {"text", "html", "markdown", "latex", "javascript", "png", "jpeg", "svg", "pdf"}) {
      if (reported[format].AsString()) result.Set(format, reported[format]);
    }
    if (!reported["json"].IsNull()) result.Set("json", reported["json"]);
    for (const char* description : {"data", "chart"}) {
      if (reported[description].AsObject()) result.Set(description, reported[description]);
    }
    if (!result.IsNull()) results.push_back(std::move(result));
  }
  return results;
}

Value ErrorIn(const Value& report) {
  if (!report.AsObject()) {
    return Object{
        {"name", "InterpreterDied"},
        {"value",
         "The interpreter ended, and its variables are gone. The next cell starts a new one."},
        {"traceback", ""}};
  }
  Value error;
  if (!report["error"].AsObject()) return error;
  for (const char* name : {"name", "value", "traceback"})
    error.Set(name, report["error"][name].Text());
  return error;
}

Value RenderCell(const Call& call, const job::v1::Job& job, const job::v1::Outcome& outcome) {
  Value reply = SandboxExec().render({.session = call.session}, job, outcome);
  const Value report = json::Parse(outcome.tool_output_json()).value_or(nullptr);
  reply.Erase("exitCode");
  reply.Set("results", ResultsIn(report));
  const int64_t main = report["mainResult"].AsInteger().value_or(-1);
  const bool has_main = main >= 0 && main < std::ssize(Items(reply["results"]));
  reply.Set("mainResult", has_main ? Value(main) : Value());
  reply.Set("error", ErrorIn(report));
  reply.Set("success", outcome.exit_code() == 0 && reply["error"].IsNull());
  const std::optional<int64_t> count = report["executionCount"].AsInteger();
  reply.Set("executionCount", count ? Value(*count) : Value());
  if (outcome.exit_code() == kTimedOutCode)
    reply.Set("limitExceeded", LimitName(job::v1::LIMIT_WALL_TIME));
  return reply;
}

}  // namespace

const Operation& SandboxCode() {
  static const Operation& code = *new Operation{
      .name = "sandbox_code",
      .description =
          "Runs Python, JavaScript or Bash in a session's interpreter, which keeps its variables. "
          "Gives the last expression, and any figures and tables.",
      .route = "/sessions/{id}/code",
      .schema = Literal(kCellSchema),
      .example = Literal(R"({"code": "total = 6 * 7\ntotal"})"),
      .price_classes = {"sandbox_code"},
      .captures_first = true,
      .is_private = true,
      .in_session = true,
      .streams = true,
      .follows = SandboxExec().name,
      .is_free_form = true,
      .secret_arguments = {"env"},
      .plan = PlanCell,
      .render = RenderCell,
  };
  return code;
}

}  // namespace tollbox::operations
