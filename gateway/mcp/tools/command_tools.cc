#include "common/rpc/time.h"
#include "gateway/mcp/tools/tools.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::mcp {
namespace {

constexpr std::string_view kPollSchema = R"({
  "type": "object",
  "properties": {
    "commandId": {"type": "string", "description": "As sandbox_exec gave it. With none, it lists the commands."},
    "waitSeconds": {"type": "integer", "minimum": 0, "default": 0, "description": "For it to end."},
    "kill": {"type": "boolean", "default": false, "description": "End it first."},
    "stdoutOffset": {"type": "integer", "minimum": 0, "description": "From the last poll."},
    "stderrOffset": {"type": "integer", "minimum": 0, "description": "From the last poll."}
  }
})";

Task<Answer<Result>> Poll(Sessions& sessions, ToolCall call) {
  const json::Value arguments = call.arguments;
  const absl::Duration wait = std::min(
      absl::Seconds(arguments["waitSeconds"].AsInteger().value_or(0)), call.deadline - absl::Now());
  sandbox::v1::ReadCommandRequest request;
  request.set_command_id(arguments["commandId"].Text());
  request.set_stdout_offset(arguments["stdoutOffset"].AsInteger().value_or(0));
  request.set_stderr_offset(arguments["stderrOffset"].AsInteger().value_or(0));
  request.set_kill(arguments["kill"] == true);
  *request.mutable_wait() = rpc::ToProto(std::max(wait, absl::ZeroDuration()));
  const bool lists = arguments["commandId"].IsNull() && !request.kill();
  Answer<json::Value> view = co_await (lists ? sessions.ListCommands(AccessOf(call))
                                             : sessions.ReadCommand(AccessOf(call), request));
  CO_RETURN_IF_REFUSED(view);
  co_return Result{.fields = *std::move(view)};
}

Tool PollTool(Sessions& sessions) {
  return {
      .name = "sandbox_poll",
      .operation = operations::SandboxExec().name,
      .input_schema = WithSessionProperties(operations::Literal(kPollSchema)),
      .gives = {},
      .describe =
          [](const Listing&) {
            return Describe(
                "Gives the output of a command that sandbox_exec started in the background, and "
                "its "
                "exit code once it has ended. It can also wait for it, or kill it.",
                "free", "only its latest output is kept",
                json::Object{{"commandId", kExampleId}, {"waitSeconds", 30}});
          },
      .run = std::bind_front(Poll, std::ref(sessions)),
  };
}

Tool ControlTool(Sessions& sessions, const Control& control,
                 const operations::Operation& operation) {
  json::Value schema = WithProperty(control.schema, "commandId", json::Object{{"type", "string"}});
  json::Array required = {"commandId"};
  if (const json::Array* own = schema["required"].AsArray()) required.append_range(*own);
  schema.Set("required", std::move(required));
  json::Value example = control.example;
  example.Set("commandId", kExampleId);
  return FreeToolOf(
      {.name = "sandbox_" + control.name,
       .operation = operation.name,
       .purpose = control.description + " See what it then prints with sandbox_poll.",
       .limits = "the command must still run",
       .schema = std::move(schema),
       .example = std::move(example),
       .gives = {"commandId"},
       .run = [&sessions, &control](SessionAccess access, const json::Value& arguments) {
         return sessions.ControlCommand(
             std::move(access), std::string(arguments["commandId"].Text()), control, arguments);
       }});
}

}  // namespace

std::vector<Tool> CommandTools(Sessions& sessions) {
  return {PollTool(sessions), ControlTool(sessions, InputControl(), operations::SandboxInput()),
          ControlTool(sessions, SignalControl(), operations::SandboxExec()),
          ControlTool(sessions, ResizeControl(), operations::SandboxExec())};
}

}  // namespace tollbox::gateway::mcp
