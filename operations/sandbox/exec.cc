#include "operations/sandbox/exec.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/time_util.h>

#include "libs/json/json.h"
#include "libs/text/text.h"
#include "operations/sandbox/arguments.h"
#include "operations/sandbox/output.h"
#include "operations/sandbox/workspace.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using google::protobuf::util::TimeUtil;

constexpr int64_t kDefaultTimeoutMs = 30'000;
// The kernel's limit on one argument or variable. We also hold the whole environment to it.
constexpr size_t kMaxArgumentBytes = (128 << 10) - 1;
constexpr size_t kMaxCommandBytes = 1 << 20;
constexpr size_t kMaxFolderBytes = 1024;

constexpr std::string_view kExecSchema = R"({
  "type": "object",
  "required": ["command"],
  "properties": {
    "command": {"type": "string", "description": "What bash -c runs: up to 1 MiB."},
    "cwd": {"type": "string", "description": "Where it starts: by default /workspace, or the image's WORKDIR."},
    "env": {
      "type": "object",
      "additionalProperties": {"type": ["string", "number", "boolean"]},
      "description": "Variables to set."
    },
    "timeout_ms": {
      "type": "integer",
      "minimum": 1000,
      "default": 30000,
      "description": "Then it is stopped. The operator sets the most, usually 60000."
    },
    "stdin": {"type": "string", "description": "The command's standard input."},
    "image": {"type": "string", "description": "The image to run in, if not the default."}
  }
})";

absl::Status CheckArgument(std::string_view field, std::string_view text, size_t max_bytes) {
  if (text.contains('\0')) return Wrong(field, " must not hold a NUL character.");
  if (text.size() > max_bytes) return Wrong(field, " must be at most ", max_bytes, " bytes.");
  return absl::OkStatus();
}

absl::Status PlanEnvironment(const json::Value& variables, job::v1::Command& command) {
  if (variables.IsNull()) return absl::OkStatus();
  std::string whole;
  for (const auto& [name, value] : *variables.AsObject()) {
    if (value.IsNull()) continue;
    if (name.empty() || name.contains('=')) {
      return Wrong("env must have names that are not empty and hold no '=', unlike ",
                   text::Quote(name), ".");
    }
    std::string text = value.AsString() ? *value.AsString() : json::Write(value);
    absl::StrAppend(&whole, name, "=", text);
    (*command.mutable_environment())[name] = std::move(text);
  }
  return CheckArgument("env", whole, kMaxArgumentBytes);
}

// A script that is too long for one argument goes in several, which the shell joins. Unlike a file
// or a pipe, that leaves the command nothing to trip over.
void PlanShell(std::string_view script, job::v1::Command& command) {
  // The request may set PATH, and its script may start with a dash. "bash" becomes $0.
  for (const std::string_view word : {"/bin/bash", "-c", "--"}) command.add_argv(word);
  if (script.size() <= kMaxArgumentBytes) {
    command.add_argv(script);
    command.add_argv("bash");
    return;
  }
  // On the script's first line, so that the numbers of its lines stay right.
  std::string& joiner = *command.add_argv() = "eval \"set --; ";
  command.add_argv("bash");
  for (int number = 1; !script.empty(); ++number) {
    const std::string_view piece = text::DropCutCharacter(script.substr(0, kMaxArgumentBytes));
    command.add_argv(piece);
    absl::StrAppend(&joiner, "${", number, "}");
    script.remove_prefix(piece.size());
  }
  joiner += '"';
}

absl::Status PlanExecCommand(const json::Value& arguments, job::v1::Command& command) {
  const std::string_view script = arguments["command"].Text();
  if (absl::StripAsciiWhitespace(script).empty()) return Wrong("command must not be empty.");
  ABSL_RETURN_IF_ERROR(CheckArgument("command", script, kMaxCommandBytes));
  PlanShell(script, command);

  const std::string folder = ExpandHome(arguments["cwd"].Text());
  ABSL_RETURN_IF_ERROR(CheckArgument("cwd", folder, kMaxFolderBytes));
  // With none, the image chooses.
  if (!folder.empty())
    command.set_working_directory((std::filesystem::path(kWorkspace) / folder).native());
  command.set_standard_input(arguments["stdin"].Text());
  command.set_image(arguments["image"].Text());
  ABSL_RETURN_IF_ERROR(PlanEnvironment(arguments["env"], command));
  return PlanWorkspace(arguments, command);
}

absl::Status PlanLimits(const Call& call, job::v1::Limits& limits) {
  const Ceilings& most = call.ceilings;
  const int64_t most_ms = absl::ToInt64Milliseconds(most.wall_time);
  const int64_t timeout_ms =
      call.arguments["timeout_ms"].AsInteger().value_or(std::min(kDefaultTimeoutMs, most_ms));
  if (timeout_ms > most_ms)
    return Wrong("timeout_ms must be at most ", most_ms,
                 ". For longer, run a command in a session, in the background.");
  *limits.mutable_wall_time() = TimeUtil::MillisecondsToDuration(timeout_ms);
  *limits.mutable_cpu_time() = TimeUtil::MillisecondsToDuration(2 * timeout_ms);
  limits.set_memory_bytes(most.memory_bytes);
  limits.set_processes(most.processes);
  limits.set_disk_bytes(most.disk_bytes);
  limits.set_kept_output_bytes(most.kept_output_bytes);
  limits.set_output_bytes(most.output_bytes);
  limits.set_artifact_bytes(most.artifact_bytes);
  return absl::OkStatus();
}

absl::StatusOr<job::v1::Job> PlanExec(const Call& call) {
  job::v1::Job job;
  job.set_price_class("exec");
  ABSL_RETURN_IF_ERROR(PlanExecCommand(call.arguments, *job.mutable_command()));
  ABSL_RETURN_IF_ERROR(PlanLimits(call, *job.mutable_limits()));
  return job;
}

json::Value RenderExec(const Call& call, const job::v1::Job& job, const job::v1::Outcome& outcome) {
  json::Value reply = json::Object{
      {"success", outcome.exit_code() == 0},
      {"exitCode", outcome.exit_code()},
      {"stdout", StreamText(outcome.standard_output(), outcome.standard_output_truncated())},
      {"stderr", StreamText(outcome.standard_error(), outcome.standard_error_truncated())},
      {"truncated", outcome.standard_output_truncated() || outcome.standard_error_truncated()},
      {"limitExceeded", LimitName(outcome.limit_exceeded())},
      {"durationMs", TimeUtil::DurationToMilliseconds(outcome.wall_time())},
  };
  if (!job.command().artifact_paths().empty()) {
    const auto& missing = outcome.missing_artifacts();
    reply.Set("artifacts", RenderArtifacts(call.arguments, outcome));
    reply.Set("missingArtifacts", json::Object(missing.begin(), missing.end()));
  }
  return reply;
}

}  // namespace

Operation Exec() {
  return {
      .name = "exec",
      .description =
          "Runs a bash command in a fresh sandbox that has Python, Node, curl, git and jq, and "
          "gives its output and exit code.",
      .route = "/exec",
      .schema = WithWorkspaceProperties(Literal(kExecSchema)),
      .example = Literal(R"json({"command": "python3 -c 'print(6 * 7)'"})json"),
      .price_classes = {"exec"},
      .streams = true,
      .secret_arguments = {"env"},
      .plan = PlanExec,
      .render = RenderExec,
  };
}

}  // namespace tollbox::operations
