#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "gateway/mcp/tools/tools.h"
#include "operations/schema.h"
#include "operations/sessions/kinds.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using json::Value;
using operations::Ceilings;
using operations::Operation;

Value Pick(std::initializer_list<std::string_view> names) {
  const Value all = operations::PropertiesOfAllKinds();
  Value properties;
  for (const std::string_view name : names) properties.Set(name, all[name]);
  return Object{{"type", "object"}, {"properties", std::move(properties)}};
}

Value Schema() {
  Value schema =
      Pick({"kind", "command", "endpoint", "action", "tool", "arguments", "instruction", "image"});
  return WithSessionProperties(WithProperty(std::move(schema), "params",
                                            Pick({"timeout_ms", "cwd", "env", "stdin", "background",
                                                  "interactive", "pty", "headers", "max_steps"})));
}

// With no `kind`, it is the one whose own argument is there.
const Operation& KindOf(const Value& arguments) {
  const auto is = [&](const char* kind, std::string_view own) {
    if (!arguments["kind"].IsNull()) return arguments["kind"] == kind;
    return arguments["command"].IsNull() && !arguments[own].IsNull();
  };
  if (is("mcp", "endpoint")) return operations::SandboxExecMcp();
  return is("agent", "instruction") ? operations::SandboxExecAgent() : operations::SandboxExec();
}

// The shape that REST has, where the members of `params` stand beside the rest.
Value Flatten(Value arguments) {
  const Value params = arguments["params"];
  if (!params.AsObject()) return arguments;
  arguments.Erase("params");
  for (const auto& [name, value] : *params.AsObject()) {
    if (arguments[name].IsNull()) arguments.Set(name, value);
  }
  return arguments;
}

// Leaves out what this kind ignores: a policy must not be misled by it.
Value KeepKnown(const Value& flat, const Operation& kind) {
  Value arguments = Object();
  for (const auto& [name, schema] : *kind.schema["properties"].AsObject()) {
    if (!flat[name].IsNull()) arguments.Set(name, flat[name]);
  }
  if (const std::string* given = arguments["endpoint"].AsString()) {
    const std::string endpoint(absl::StripAsciiWhitespace(*given));
    arguments.Set("endpoint", endpoint);
    // Rules on commands hold for one that starts a server, too.
    if (!operations::IsUrl(endpoint)) arguments.Set("command", endpoint);
  }
  return arguments;
}

Task<Answer<Result>> Exec(Sessions& sessions, agent::Agent& agent, const Ceilings& ceilings,
                          ToolCall call) {
  SessionRef session = TakeSession(call);
  const Value flat = Flatten(call.arguments);
  const Operation& kind = KindOf(flat);
  // This kind may know members that the tool's schema does not.
  Answer<Value> mended = MendArguments(kind.schema, flat, *call.origin.ticket, call.warnings);
  CO_RETURN_IF_REFUSED(mended);
  call.arguments = *std::move(mended);
  Request request = RequestFor(std::move(call), kind, ceilings);
  request.call.arguments = KeepKnown(request.call.arguments, kind);
  request.redacted = kind.Redact(request.call.arguments);
  Answer<Reply> reply = co_await (&kind == &operations::SandboxExecAgent()
                                      ? agent.Run(std::move(request), std::move(session))
                                      : sessions.Run(std::move(request), std::move(session)));
  CO_RETURN_IF_REFUSED(reply);
  co_return Result::Of(*reply);
}

std::string DescribeExec(const agent::Agent& agent, const Listing& listing) {
  const Operation& exec = operations::SandboxExec();
  std::string purpose =
      "Works in your session, so call sandbox_start first. Files in /workspace and processes last "
      "between calls; cd and export do not. Kind bash runs `command`. Kind mcp lists or calls the "
      "tools of the MCP server at `endpoint`. ";
  std::string price = listing.Price(exec.price_classes[0]);
  std::string limits = LimitsOf(exec, listing);
  if (agent.has_model()) {
    purpose +=
        "Kind agent has another model carry out `instruction`, and gives its steps and answer.";
    const std::string own = listing.Price(operations::SandboxExecAgent().price_classes[0]);
    if (own != price) absl::StrAppend(&price, ", or ", own, " for agent");
    absl::StrAppend(&limits, "; ", agent.settings().max_steps, " commands for agent");
  } else {
    purpose += "Kind agent is off: this server has no model.";
  }
  return Describe(purpose, price, limits,
                  Object{{"kind", "bash"}, {"wallet_address", "anon"}, {"command", "ls -l"}});
}

}  // namespace

Tool ExecTool(Sessions& sessions, agent::Agent& agent, const Ceilings& ceilings) {
  return {
      .name = operations::SandboxExec().name,
      .operation = operations::SandboxExec().name,
      .input_schema = Schema(),
      .describe = std::bind_front(DescribeExec, std::cref(agent)),
      .run = std::bind_front(Exec, std::ref(sessions), std::ref(agent), std::cref(ceilings)),
  };
}

}  // namespace tollbox::gateway::mcp
