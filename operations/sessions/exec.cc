#include "operations/sandbox/exec.h"

#include <absl/status/status_macros.h>

#include "operations/sandbox/arguments.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

// Many may run for long, and each is read a part at a time.
constexpr int64_t kBackgroundOutputBytes = 256 << 10;
// A program that redraws its screen writes a great deal.
constexpr int64_t kInteractiveOutputBytes = 1 << 30;

// A command is written, limited and shown as at /exec.
const Operation& OneShot() {
  static const Operation& exec = *new Operation(Exec());
  return exec;
}

json::Value Schema() {
  json::Value schema = OneShot().schema;
  json::Value properties = schema["properties"];
  properties.Set("kind", Literal(R"({"type": "string", "enum": ["bash"], "default": "bash"})"));
  properties.Set("image", Literal(R"({
    "type": "string", "description": "If given, it must be the session's."})"));
  properties.Set("background", Literal(R"({
    "type": "boolean",
    "default": false,
    "description": "Answer at once with a commandId. With no timeout_ms, it may run for a day."
  })"));
  properties.Set("interactive", Literal(R"({
    "type": "boolean",
    "default": false,
    "description": "Keep its input open, in the background."
  })"));
  properties.Set("login", Literal(R"({
    "type": "boolean", "default": false, "description": "Read ~/.profile first, as bash -l does."})"));
  json::Value terminal = TerminalSchema();
  terminal.Set("type", json::Array{"object", "boolean"});
  terminal.Set("description", "Give it a terminal, in the background. True means 80 by 24.");
  properties.Set("pty", std::move(terminal));
  schema.Set("properties", std::move(properties));
  return schema;
}

bool HasTerminal(const Call& call) {
  return call.arguments["pty"].AsObject() || call.arguments["pty"] == true;
}

bool IsInteractive(const Call& call) {
  return call.arguments["interactive"] == true || HasTerminal(call);
}

absl::StatusOr<job::v1::Job> PlanBackground(Call call) {
  if (BackgroundTime(call) > kLongestSession) {
    return Wrong("timeout_ms must be at most ", absl::ToInt64Milliseconds(kLongestSession), ".");
  }
  if (!Items(call.arguments["artifactPaths"]).empty()) {
    return Wrong("artifactPaths must be left out in the background. Read the files later.");
  }
  call.arguments.Erase("timeout_ms");
  ABSL_ASSIGN_OR_RETURN(job::v1::Job job, OneShot().plan(call));
  job.mutable_limits()->set_kept_output_bytes(kBackgroundOutputBytes);
  if (!IsInteractive(call)) return job;
  job.mutable_limits()->set_output_bytes(kInteractiveOutputBytes);
  job::v1::Command& command = *job.mutable_command();
  command.set_interactive(true);
  if (HasTerminal(call)) *command.mutable_terminal() = TerminalOf(call.arguments["pty"]);
  return job;
}

absl::StatusOr<job::v1::Job> Plan(const Call& call) {
  ABSL_ASSIGN_OR_RETURN(job::v1::Job job,
                        RunsInBackground(call) ? PlanBackground(call) : OneShot().plan(call));
  job.set_price_class("sandbox_exec");
  // In place of -c.
  if (call.arguments["login"] == true) job.mutable_command()->set_argv(1, "-lc");
  return job;
}

json::Value Render(const Call& call, const job::v1::Job& job, const job::v1::Outcome& outcome) {
  json::Value reply = RunsInBackground(call)
                          ? json::Object{{"commandId", call.job_id}, {"running", true}}
                          : OneShot().render(call, job, outcome);
  if (outcome.sandbox_destroyed()) reply.Set("sessionLost", true);
  return InSession(call, std::move(reply));
}

}  // namespace

const Operation& SandboxExec() {
  static const Operation& exec = *new Operation{
      .name = "sandbox_exec",
      .description =
          "Runs a bash command in a session. Files and processes last until the next one; cd and "
          "export do not.",
      .route = "/sessions/{id}/exec",
      .schema = Schema(),
      .example = Literal(R"({"command": "echo hi > note.txt && cat note.txt"})"),
      .price_classes = {"sandbox_exec"},
      .captures_first = true,
      .is_private = true,
      .in_session = true,
      .streams = true,
      .secret_arguments = {"env"},
      .plan = Plan,
      .render = Render,
  };
  return exec;
}

bool RunsInBackground(const Call& call) {
  return call.arguments["background"] == true || IsInteractive(call);
}

json::Value TerminalSchema() {
  return Literal(R"({
    "type": "object",
    "required": ["cols", "rows"],
    "properties": {
      "cols": {"type": "integer", "minimum": 1, "maximum": 10000},
      "rows": {"type": "integer", "minimum": 1, "maximum": 10000}
    }
  })");
}

job::v1::TerminalSize TerminalOf(const json::Value& size) {
  job::v1::TerminalSize terminal;
  terminal.set_columns(static_cast<int>(size["cols"].AsInteger().value_or(80)));
  terminal.set_rows(static_cast<int>(size["rows"].AsInteger().value_or(24)));
  return terminal;
}

absl::Duration BackgroundTime(const Call& call) {
  const std::optional<int64_t> timeout_ms = call.arguments["timeout_ms"].AsInteger();
  return timeout_ms ? absl::Milliseconds(*timeout_ms) : kLongestSession;
}

}  // namespace tollbox::operations
