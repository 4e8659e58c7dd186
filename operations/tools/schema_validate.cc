#include "libs/json/json.h"
#include "operations/tools/tool.h"
#include "operations/tools/tools.h"

// A schema can describe any amount of work, so this tool runs in a sandbox.
namespace tollbox::operations {
namespace {

constexpr std::string_view kScript =
#include "operations/schema_validate.py.inc"
    ;

absl::StatusOr<job::v1::Job> PlanValidation(const Call& call) {
  job::v1::Job job = ToolJob(nullptr, call.dry_run);
  job::v1::Command& command = *job.mutable_command();
  command.set_runtime(job::v1::RUNTIME_PYTHON);
  command.set_code(kScript);
  command.set_standard_input(json::Write(call.arguments));
  command.set_forbid_network(true);
  command.set_working_directory("/workspace");

  job::v1::Limits& limits = *job.mutable_limits();
  limits.mutable_cpu_time()->set_seconds(5);
  limits.set_memory_bytes(256 << 20);
  limits.set_processes(4);
  limits.set_disk_bytes(1 << 20);
  limits.set_kept_output_bytes(2 << 20);
  limits.set_output_bytes(2 << 20);
  return job;
}

std::string Failure(const job::v1::Outcome& outcome) {
  if (outcome.limit_exceeded() != job::v1::LIMIT_UNSPECIFIED) {
    return "Validation ran out of time or memory. Send less data, or simplify the schema and its "
           "patterns.";
  }
  const absl::StatusOr<json::Value> said = json::Parse(outcome.standard_output());
  return said.ok() && said->AsString() ? *said->AsString() : "The validator could not finish.";
}

job::v1::Outcome AsToolOutcome(const job::v1::Outcome& outcome) {
  job::v1::Outcome as_tool;
  as_tool.set_exit_code(outcome.exit_code());
  as_tool.set_tool_output_json(outcome.standard_output());
  as_tool.set_tool_error(Failure(outcome));
  return as_tool;
}

}  // namespace

Operation SchemaValidate() {
  Operation tool = Tool("schema_validate",
                        "Checks data against a JSON Schema, and gives "
                        "{valid, errors: [{path, message}]}. It fetches nothing.",
                        R"({
    "type": "object",
    "required": ["schema", "data"],
    "properties": {
      "schema": {"type": ["object", "boolean"], "description": "JSON Schema 2020-12 or draft 7."},
      "data": {"description": "Any JSON value."},
      "draft": {"type": "string", "enum": ["2020-12", "7"],
                "description": "For a schema that has no $schema."}
    }
  })",
                        R"({"schema": {"properties": {"age": {"type": "integer", "minimum": 0}}},
                            "data": {"age": -1}})");
  tool.plan = PlanValidation;
  tool.render = [render = tool.render](const Call& call, const job::v1::Job& job,
                                       const job::v1::Outcome& outcome) {
    return render(call, job, AsToolOutcome(outcome));
  };
  return tool;
}

}  // namespace tollbox::operations
