#include <absl/strings/str_cat.h>

#include "gateway/mcp/tools/tools.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using json::Value;
using operations::Ceilings;
using operations::Literal;
using operations::Operation;

// Such as "$0.05 for each 15 minutes".
std::string PriceOfUnit(const Listing& listing, std::string_view price_class,
                        std::string_view unit) {
  const std::string price = listing.Price(std::string(price_class));
  return price == "free" ? price : absl::StrCat(price, " for each ", unit);
}

std::string PriceOfTime(const Listing& listing) {
  return PriceOfUnit(listing, operations::kSessionPriceClass, "15 minutes");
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
                absl::StrCat(
                    start.description,
                    " Then use sandbox_exec or sandbox_code. It has bash, Python, Node, git "
                    "and jq; the image \"data\" adds pandas, scipy and matplotlib, and \"dev\" "
                    "compilers. Unless "
                    "you have an API key, keep the session_token: the free tools need it."),
                PriceOfTime(listing),
                absl::StrCat("a day; ", granted.memory_bytes >> 20, " MiB of memory; ",
                             granted.disk_bytes >> 20, " MiB of files, or more with size"),
                Object{{"image", "data"}, {"ttlSeconds", 900}});
          },
      .run = std::bind_front(Start, std::ref(sessions), std::cref(ceilings)),
  };
}

Task<Answer<Result>> RunInSession(Sessions& sessions, const Ceilings& ceilings,
                                  const Operation& operation, ToolCall call) {
  SessionRef session = TakeSession(call);
  Answer<Reply> reply =
      co_await sessions.Run(RequestFor(std::move(call), operation, ceilings), std::move(session));
  CO_RETURN_IF_REFUSED(reply);
  co_return Result::Of(*reply);
}

// With no `price`, it costs what its price class does.
Tool JobTool(Sessions& sessions, const Ceilings& ceilings, const Operation& operation,
             std::string limits, std::string (*price)(const Listing&) = nullptr) {
  return {
      .name = operation.name,
      .operation = operation.name,
      .input_schema = WithSessionProperties(operation.schema),
      .annotations = {{"destructiveHint", &operation == &operations::SandboxCode()}},
      .describe =
          [&operation, limits = std::move(limits), price](const Listing& listing) {
            return Describe(operation.description,
                            price ? price(listing) : listing.Price(operation.price_classes[0]),
                            limits, operation.example);
          },
      .run = std::bind_front(RunInSession, std::ref(sessions), std::cref(ceilings),
                             std::cref(operation)),
  };
}

Tool LifeTool(Sessions& sessions, const Operation& operation,
              Sessions::View (Sessions::*action)(SessionAccess), std::string limits) {
  return FreeToolOf({.name = operation.name,
                     .operation = operation.name,
                     .purpose = operation.description,
                     .limits = std::move(limits),
                     .gives = {"sessionId", "state"},
                     .run = [&sessions, action](SessionAccess access, const Value&) {
                       return (sessions.*action)(std::move(access));
                     }});
}

Tool ClosePortTool(Sessions& sessions) {
  return FreeToolOf(
      {.name = "sandbox_close_port",
       .operation = operations::SandboxPort().name,
       .purpose = "Closes a port that sandbox_port opened, so that its URLs stop working.",
       .limits = "connections that are open go on",
       .schema = Literal(
           R"({"type": "object", "required": ["port"], "properties": {"port": {"type": "integer"}}})"),
       .example = Object{{"port", 8000}},
       .gives = {"port"},
       .run = [&sessions](SessionAccess access, const Value& arguments) {
         return sessions.ClosePort(std::move(access), arguments["port"].AsInteger().value_or(0));
       }});
}

Tool ListSnapshotsTool(Sessions& sessions) {
  return FreeToolOf(
      {.name = "sandbox_list_snapshots",
       .operation = operations::SandboxSnapshot().name,
       .purpose = "Lists your snapshots. With no API key, it lists those of one session.",
       .limits = "the newest 1,000",
       .gives = {"snapshots"},
       .annotations = {{"readOnlyHint", true}},
       .run = [&sessions](SessionAccess access, const Value&) {
         return sessions.ListSnapshots(std::move(access));
       }});
}

Tool DeleteSnapshotTool(Sessions& sessions) {
  return FreeToolOf(
      {.name = "sandbox_delete_snapshot",
       .operation = operations::SandboxSnapshot().name,
       .purpose = "Deletes a snapshot. Sessions that started from it keep their files.",
       .limits = "its price is not refunded",
       .schema = Literal(
           R"({"type": "object", "required": ["snapshotId"], "properties": {"snapshotId": {"type": "string"}}})"),
       .example = Object{{"snapshotId", kExampleId}},
       .gives = {"snapshotId"},
       .run = [&sessions](SessionAccess access, const Value& arguments) {
         return sessions.DeleteSnapshot(std::move(access),
                                        std::string(arguments["snapshotId"].Text()));
       }});
}

Task<Answer<Result>> RunFree(decltype(FreeTool::run) run, ToolCall call) {
  SessionAccess access = AccessOf(call);
  Answer<Value> view = co_await run(std::move(access), call.arguments);
  CO_RETURN_IF_REFUSED(view);
  co_return Result{.fields = *std::move(view)};
}

}  // namespace

std::vector<Tool> SessionTools(Sessions& sessions, agent::Agent& agent, const Ceilings& ceilings) {
  using namespace operations;
  std::vector<Tool> tools = {StartTool(sessions, ceilings), ExecTool(sessions, agent, ceilings),
                             JobTool(sessions, ceilings, SandboxCode(),
                                     "30 s unless timeout_ms is set; 3 MiB of results")};
  tools.append_range(FileTools(sessions));
  tools.append_range(CommandTools(sessions));
  tools.append_range(std::vector{
      JobTool(sessions, ceilings, SandboxPort(),
              "the server must listen on the session's loopback"),
      ClosePortTool(sessions),
      JobTool(sessions, ceilings, SandboxSnapshot(), "/workspace and /home/user, and no processes",
              [](const Listing& listing) {
                return PriceOfUnit(listing, kSnapshotPriceClass, "256 MiB");
              }),
      ListSnapshotsTool(sessions), DeleteSnapshotTool(sessions),
      JobTool(sessions, ceilings, SandboxExtend(), "it must not have expired", PriceOfTime),
      LifeTool(sessions, SandboxPause(), &Sessions::Pause,
               "it is kept until 7 days after time was last bought"),
      LifeTool(sessions, SandboxResume(), &Sessions::Resume,
               "after sandbox_pause, it takes a minute of its time"),
      LifeTool(sessions, SandboxStop(), &Sessions::Stop,
               "read what you need first; time that is left is not refunded")});
  return tools;
}

Tool FreeToolOf(FreeTool tool) {
  return {.name = std::move(tool.name),
          .operation = std::move(tool.operation),
          .input_schema = WithSessionProperties(std::move(tool.schema)),
          .gives = std::move(tool.gives),
          .annotations = std::move(tool.annotations),
          .describe = [text = Describe(tool.purpose, "free", tool.limits, tool.example)](
                          const Listing&) { return text; },
          .run = std::bind_front(RunFree, std::move(tool.run))};
}

json::Value WithSessionProperties(json::Value schema) {
  schema = WithProperty(std::move(schema), "wallet_address", operations::Literal(R"({
    "type": "string",
    "description": "Picks your newest session with this label, or if none had it, with no label. anon picks your newest of all."})"));
  return WithProperty(std::move(schema), "session_token", operations::Literal(R"({
    "type": "string", "description": "From sandbox_start. With an API key, leave it out."})"));
}

SessionRef TakeSession(ToolCall& call) {
  SessionRef session{.token = std::string(call.arguments["session_token"].Text()),
                     .label = std::string(call.arguments["wallet_address"].Text())};
  if (session.token.empty()) session.token = call.arguments["sessionToken"].Text();
  if (session.token.empty()) session.token = FindHeader(call.origin.headers, "x-session-token");
  for (const std::string_view name : {"session_token", "sessionToken"}) {
    call.arguments.Erase(name);
    call.sent.Erase(name);
  }
  return session;
}

SessionAccess AccessOf(ToolCall& call) { return {call.origin, call.caller, TakeSession(call)}; }

}  // namespace tollbox::gateway::mcp
