#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "gateway/mcp/tools/tools.h"
#include "gateway/sessions/views.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using operations::Ceilings;
using operations::Operation;

constexpr std::string_view kPollSchema = R"({
  "type": "object",
  "required": ["commandId"],
  "properties": {
    "commandId": {"type": "string", "description": "As sandbox_exec gave it."},
    "waitSeconds": {"type": "integer", "minimum": 0, "default": 0, "description": "For it to end."},
    "kill": {"type": "boolean", "default": false, "description": "End it first."},
    "stdoutOffset": {"type": "integer", "minimum": 0, "description": "From the last poll."},
    "stderrOffset": {"type": "integer", "minimum": 0, "description": "From the last poll."}
  }
})";

std::string PriceOfTime(const Listing& listing) {
  const std::string price = listing.Price(std::string(operations::kSessionPriceClass));
  return price == "free" ? price : price + " for each 15 minutes";
}

Task<Answer<Result>> Start(Sessions& sessions, const Ceilings& ceilings, ToolCall call) {
  // A handle would give the result without the token.
  call.on_held = nullptr;
  TakeSession(call);
  Answer<Reply> reply =
      co_await sessions.Run(RequestFor(std::move(call), operations::SandboxStart(), ceilings), {});
  CO_RETURN_IF_REFUSED(reply);
  Result result = Result::Of(*reply);
  // Under the name of the argument that takes it, too.
  result.fields.Set("session_token", result.fields["sessionToken"]);
  co_return result;
}

Task<Answer<Result>> Extend(Sessions& sessions, const Ceilings& ceilings, ToolCall call) {
  SessionRef session = TakeSession(call);
  Answer<Reply> reply = co_await sessions.Run(
      RequestFor(std::move(call), operations::SandboxExtend(), ceilings), std::move(session));
  CO_RETURN_IF_REFUSED(reply);
  co_return Result::Of(*reply);
}

Task<Answer<Result>> Stop(Sessions& sessions, ToolCall call) {
  Answer<Session> stopped = co_await sessions.Stop(AccessOf(call));
  CO_RETURN_IF_REFUSED(stopped);
  co_return Result{.fields = ViewOf(*stopped)};
}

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
  auto read = co_await sessions.ReadCommand(AccessOf(call), request);
  CO_RETURN_IF_REFUSED(read);
  co_return Result{.fields = ViewOf(request.command_id(), *read)};
}

Tool StartTool(Sessions& sessions, const Ceilings& ceilings) {
  const Operation& start = operations::SandboxStart();
  return {
      .name = start.name,
      .operation = start.name,
      .input_schema = start.schema,
      .annotations = {{"destructiveHint", false}},
      .describe =
          [&start](const Listing& listing) {
            const Ceilings granted = CeilingsOf(start, listing);
            return Describe(
                absl::StrCat(start.description,
                             " Then use sandbox_exec. It has bash, Python, Node, git and jq; the "
                             "image \"data\" adds numpy, pandas and matplotlib. Unless you have an "
                             "API key, keep the session_token: the file tools need it."),
                PriceOfTime(listing),
                absl::StrCat("a day; ", granted.memory_bytes >> 20, " MiB of memory; ",
                             granted.disk_bytes >> 20, " MiB of files"),
                Object{{"image", "data"}, {"ttlSeconds", 900}});
          },
      .run = std::bind_front(Start, std::ref(sessions), std::cref(ceilings)),
  };
}

Tool ExtendTool(Sessions& sessions, const Ceilings& ceilings) {
  const Operation& extend = operations::SandboxExtend();
  return {
      .name = extend.name,
      .operation = extend.name,
      .input_schema = WithSessionProperties(extend.schema),
      .annotations = {{"destructiveHint", false}},
      .describe =
          [&extend](const Listing& listing) {
            return Describe(extend.description, PriceOfTime(listing), "it must not have expired",
                            extend.example);
          },
      .run = std::bind_front(Extend, std::ref(sessions), std::cref(ceilings)),
  };
}

Tool PollTool(Sessions& sessions) {
  return {
      .name = "sandbox_poll",
      .operation = operations::SandboxExec().name,
      .input_schema = WithSessionProperties(operations::Literal(kPollSchema)),
      .gives = {"commandId", "running"},
      .describe =
          [](const Listing&) {
            return Describe(
                "Gives the output of a command that sandbox_exec started with params.background, "
                "and its exit code once it has ended. It can also wait for it, or kill it.",
                "free", "only its latest output is kept",
                Object{{"commandId", "0b9f6c1e-3d5a-4c7e-9f21-6a8d4e2b7c10"}, {"waitSeconds", 30}});
          },
      .run = std::bind_front(Poll, std::ref(sessions)),
  };
}

Tool StopTool(Sessions& sessions) {
  const Operation& stop = operations::SandboxStop();
  return {
      .name = stop.name,
      .operation = stop.name,
      .input_schema = WithSessionProperties(stop.schema),
      .gives = {"sessionId", "state"},
      .describe =
          [&stop](const Listing&) {
            return Describe(stop.description + " Read what you need first.", "free",
                            "time that is left is not refunded", stop.example);
          },
      .run = std::bind_front(Stop, std::ref(sessions)),
  };
}

}  // namespace

std::vector<Tool> SessionTools(Sessions& sessions, agent::Agent& agent, const Ceilings& ceilings) {
  return {StartTool(sessions, ceilings),
          ExecTool(sessions, agent, ceilings),
          WriteFileTool(sessions),
          ReadFileTool(sessions),
          PollTool(sessions),
          ExtendTool(sessions, ceilings),
          StopTool(sessions)};
}

json::Value WithSessionProperties(json::Value schema) {
  schema = WithProperty(std::move(schema), "wallet_address", operations::Literal(R"({
    "type": "string",
    "description": "Picks, among your own sessions, the newest with this label, or if none had it, the newest with no label. anon is no label, and picks your newest of all."})"));
  return WithProperty(std::move(schema), "session_token", operations::Literal(R"({
    "type": "string", "description": "From sandbox_start. With an API key, leave it out."})"));
}

SessionRef TakeSession(ToolCall& call) {
  SessionRef session{.token = std::string(call.arguments["session_token"].Text()),
                     .label = std::string(call.arguments["wallet_address"].Text())};
  if (session.token.empty()) session.token = call.arguments["sessionToken"].Text();
  if (session.token.empty()) session.token = FindHeader(call.origin.headers, "x-session-token");
  call.arguments.Erase("session_token");
  call.arguments.Erase("sessionToken");
  return session;
}

SessionAccess AccessOf(ToolCall& call) { return {call.origin, call.caller, TakeSession(call)}; }

}  // namespace tollbox::gateway::mcp
