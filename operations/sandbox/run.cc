#include "operations/sandbox/run.h"

#include <absl/status/status_macros.h>

#include "operations/sandbox/arguments.h"
#include "operations/sandbox/run_limits.h"
#include "operations/sandbox/run_reply.h"
#include "operations/sandbox/workspace.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

constexpr size_t kMaxWordCharacters = 4096;

constexpr std::string_view kRunSchema = R"({
  "type": "object",
  "additionalProperties": false,
  "properties": {
    "runtime": {"type": "string", "enum": ["node", "python"], "description": "What runs code."},
    "code": {"type": "string", "description": "As for node -e or python3 -c."},
    "args": {
      "type": "array",
      "maxItems": 29,
      "items": {"type": "string"},
      "description": "The code's arguments."
    },
    "command": {
      "type": "array",
      "maxItems": 32,
      "items": {"type": "string"},
      "description": "A program and its arguments, in place of runtime and code. No shell reads it."
    },
    "stdinBase64": {"type": "string", "description": "The standard input."},
    "image": {"type": "string", "description": "The image to run in, if not the default."},
    "agentId": {"type": ["string", "number"], "description": "A label for the operator's records."}
  }
})";

constexpr std::string_view kExample = R"json({
  "runtime": "node",
  "code": "console.log(6 * 7)",
  "limits": {"cpuMillis": 5000, "wallTimeMs": 10000, "memoryBytes": 268435456, "processes": 16,
             "diskBytes": 67108864, "outputBytes": 65536}
})json";

json::Value Schema() {
  json::Value schema = WithWorkspaceProperties(Literal(kRunSchema));
  json::Value properties = schema["properties"];
  properties.Set("limits", RunLimitsSchema());
  schema.Set("properties", std::move(properties));
  return schema;
}

absl::Status PlanWords(const json::Value& arguments, std::string_view field,
                       job::v1::Command& command) {
  for (const json::Value& word : Items(arguments[field])) {
    if (word.Text().contains('\0') || CountCharacters(word.Text()) > kMaxWordCharacters) {
      return Wrong(field, "[", command.argv_size(), "] must be at most ", kMaxWordCharacters,
                   " characters, none of them NUL.");
    }
    command.add_argv(word.Text());
  }
  return absl::OkStatus();
}

absl::Status PlanRunCommand(const json::Value& arguments, job::v1::Command& command) {
  for (const std::string_view other : {"runtime", "code", "args"}) {
    if (arguments[other].IsNull()) continue;
    return Wrong("command does not go with ", other, ". Send command, or runtime and code.");
  }
  ABSL_RETURN_IF_ERROR(PlanWords(arguments, "command", command));
  if (!command.argv().empty() && !command.argv(0).empty()) return absl::OkStatus();
  return Wrong("command must start with the name of a program.");
}

absl::Status PlanCode(const json::Value& arguments, job::v1::Command& command) {
  for (const std::string_view field : {"runtime", "code"}) {
    if (!arguments[field].IsNull()) continue;
    return Wrong(field, " is required. Send runtime and code, or command.");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string_view code, ReadCode(arguments, "code"));
  if (code.contains('\0')) return Wrong("code must not hold a NUL character.");
  command.set_code(code);
  command.set_runtime(arguments["runtime"].Text() == "node" ? job::v1::RUNTIME_NODE
                                                            : job::v1::RUNTIME_PYTHON);
  return PlanWords(arguments, "args", command);
}

absl::Status CheckInputSize(const job::v1::Command& command) {
  size_t bytes = command.code().size() + command.standard_input().size();
  for (const job::v1::File& file : command.files()) bytes += file.content().size();
  if (bytes <= kMaxInputBytes) return absl::OkStatus();
  return Wrong(
      "code, stdinBase64 and files must hold at most 1 MiB in all, once decoded. To send more, use "
      "a session.");
}

absl::StatusOr<job::v1::Job> PlanRun(const Call& call) {
  const json::Value& arguments = call.arguments;
  job::v1::Job job;
  job::v1::Command& command = *job.mutable_command();
  command.set_require_gvisor(true);
  command.set_forbid_network(true);
  command.set_image(arguments["image"].Text());
  ABSL_RETURN_IF_ERROR(arguments["command"].IsNull() ? PlanCode(arguments, command)
                                                     : PlanRunCommand(arguments, command));
  ABSL_ASSIGN_OR_RETURN(*command.mutable_standard_input(),
                        DecodeBase64("stdinBase64", arguments["stdinBase64"].Text()));
  ABSL_RETURN_IF_ERROR(PlanWorkspace(arguments, command));
  ABSL_RETURN_IF_ERROR(CheckInputSize(command));
  PlanRunLimits(arguments["limits"], job);
  return job;
}

}  // namespace

Operation SandboxRun() {
  return {
      .name = kSandboxRun,
      .description =
          "Runs Node code, Python code or a command in a fresh gVisor sandbox with no network, and "
          "gives its output, the files asked for, and evidence of where it ran.",
      .route = "/v1/sandbox/execute",
      .schema = Schema(),
      .example = Literal(kExample),
      .price_classes = {kStandardClass, kShortClass},
      .replays_by_key = true,
      .newest_offer_only = true,
      .extra_envelope_fields = {"state", "receipt"},
      .plan = PlanRun,
      .render = RenderRun,
      .enclose = EncloseRun,
  };
}

}  // namespace tollbox::operations
