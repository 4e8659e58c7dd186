#include "operations/sessions/kinds.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::operations {
namespace {

using json::Object;
using json::Value;

constexpr std::string_view kMcpClient =
#include "operations/mcp_client.py.inc"
    ;

constexpr size_t kMaxInstructionBytes = 32 << 10;
// What every kind takes, and gives to the commands that it runs.
constexpr std::string_view kSharedOptions[] = {"cwd", "env", "timeout_ms", "image"};

constexpr std::string_view kMcpSchema = R"({
  "type": "object",
  "required": ["endpoint"],
  "properties": {
    "kind": {"type": "string", "enum": ["mcp"], "default": "mcp"},
    "endpoint": {
      "type": "string",
      "description": "For mcp: a URL that the operator allows, or a command that starts a stdio server in the session."
    },
    "action": {"type": "string", "enum": ["list", "call"], "description": "For mcp."},
    "tool": {"type": "string", "description": "For mcp: the tool to call."},
    "arguments": {"type": "object", "description": "For mcp: the tool's arguments."},
    "headers": {
      "type": "object",
      "additionalProperties": {"type": "string"},
      "description": "For mcp with a URL: request headers. They are not stored."
    }
  }
})";

constexpr std::string_view kAgentSchema = R"({
  "type": "object",
  "required": ["instruction"],
  "properties": {
    "kind": {"type": "string", "enum": ["agent"], "default": "agent"},
    "instruction": {"type": "string", "description": "For agent: the task, in plain words."},
    "max_steps": {"type": "integer", "minimum": 1, "description": "For agent: the most commands."}
  }
})";

// A job of the `bash` kind, which checks the shared options.
absl::StatusOr<job::v1::Job> PlanShared(const Call& call) {
  Call shell{.arguments = Object{{"command", "true"}}, .ceilings = call.ceilings};
  for (const std::string_view name : kSharedOptions)
    shell.arguments.Set(name, call.arguments[name]);
  return SandboxExec().plan(shell);
}

absl::StatusOr<job::v1::Job> PlanMcp(const Call& call) {
  const Value& arguments = call.arguments;
  if (arguments["endpoint"].Text().empty() || arguments["endpoint"].Text().contains('\0')) {
    return Wrong("endpoint must be a URL or a command.");
  }
  if (arguments["action"].IsNull()) return Wrong("action is required: list or call.");
  if (arguments["action"] == "call" && arguments["tool"].Text().empty()) {
    return Wrong("tool is required for a call. The action list gives the names.");
  }
  ABSL_ASSIGN_OR_RETURN(job::v1::Job job, PlanShared(call));
  job::v1::Command& command = *job.mutable_command();
  command.clear_argv();
  // Isolated, so that no file in the workspace is taken for a module.
  for (const std::string_view word : {"/usr/bin/python3", "-I", "-c"}) command.add_argv(word);
  command.add_argv(kMcpClient);
  Object request;
  for (const char* name : {"endpoint", "action", "tool", "arguments", "headers"}) {
    request.emplace_back(name, arguments[name]);
  }
  command.set_standard_input(json::Write(request));
  return job;
}

std::string_view WhyNoAnswer(const job::v1::Outcome& outcome) {
  if (outcome.standard_output_truncated()) return "The MCP server's answer is over 1 MiB.";
  if (outcome.limit_exceeded() == job::v1::LIMIT_WALL_TIME) {
    return "The MCP server did not answer in time. Check the endpoint, or raise timeout_ms.";
  }
  return "The MCP client ended with no answer. See limitExceeded and stderr.";
}

Value RenderMcp(const Call& call, const job::v1::Job& job, const job::v1::Outcome& outcome) {
  Value reply = SandboxExec().render(call, job, outcome);
  reply.Erase("stdout");
  const Value answer = json::Parse(outcome.standard_output()).value_or(nullptr);
  for (const char* name : {"tools", "content", "structuredContent", "isError", "error"}) {
    if (!answer[name].IsNull()) reply.Set(name, answer[name]);
  }
  if (!answer.AsObject()) {
    reply.Set("success", false);
    reply.Set("error", WhyNoAnswer(outcome));
  }
  return reply;
}

absl::StatusOr<job::v1::Job> PlanAgent(const Call& call) {
  const std::string_view instruction = call.arguments["instruction"].Text();
  if (absl::StripAsciiWhitespace(instruction).empty() ||
      instruction.size() > kMaxInstructionBytes) {
    return Wrong("instruction must be text of at most 32 KiB. Put long input in a file.");
  }
  ABSL_ASSIGN_OR_RETURN(job::v1::Job job, PlanShared(call));
  job.set_price_class(SandboxExecAgent().price_classes[0]);
  return job;
}

Value RenderAgent(const Call& call, const job::v1::Job&, const job::v1::Outcome& outcome) {
  return InSession(call, json::Parse(outcome.tool_output_json()).value_or(Object()));
}

Operation Kind(std::string_view own_schema) {
  Operation kind = SandboxExec();
  kind.schema = Literal(own_schema);
  Value properties = kind.schema["properties"];
  for (const std::string_view name : kSharedOptions) {
    properties.Set(name, SandboxExec().schema["properties"][name]);
  }
  kind.schema.Set("properties", std::move(properties));
  return kind;
}

}  // namespace

const Operation& SandboxExecMcp() {
  static const Operation& mcp = *new Operation([] {
    Operation kind = Kind(kMcpSchema);
    kind.description = "Lists or calls the tools of an MCP server, from inside a session.";
    kind.example = Object{{"endpoint", "python3 server.py"}, {"action", "list"}};
    kind.secret_arguments.emplace_back("headers");
    kind.plan = PlanMcp;
    kind.render = RenderMcp;
    return kind;
  }());
  return mcp;
}

const Operation& SandboxExecAgent() {
  static const Operation& agent = *new Operation([] {
    Operation kind = Kind(kAgentSchema);
    kind.description = "Has a model carry out an instruction with a session's shell.";
    kind.example = Object{{"instruction", "Count the rows of data.csv."}};
    kind.price_classes = {"sandbox_agent"};
    kind.plan = PlanAgent;
    kind.render = RenderAgent;
    return kind;
  }());
  return agent;
}

Value PropertiesOfAllKinds() {
  Value properties;
  for (const Operation* kind : {&SandboxExec(), &SandboxExecMcp(), &SandboxExecAgent()}) {
    for (const auto& [name, schema] : *kind->schema["properties"].AsObject()) {
      properties.Set(name, schema);
    }
  }
  properties.Set("kind", Literal(R"({"type": "string", "enum": ["bash", "mcp", "agent"]})"));
  return properties;
}

bool IsUrl(std::string_view endpoint) {
  return absl::StartsWithIgnoreCase(endpoint, "http://") ||
         absl::StartsWithIgnoreCase(endpoint, "https://");
}

}  // namespace tollbox::operations
