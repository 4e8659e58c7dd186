#pragma once

#include <vector>

#include "gateway/agent/agent.h"
#include "gateway/mcp/tools/tool.h"
#include "gateway/pipeline/pipeline.h"
#include "gateway/sessions/sessions.h"

// The tools that the MCP door offers. What they are given must outlive them.
namespace tollbox::gateway::mcp {

// One tool for each operation in the catalog.
std::vector<Tool> JobTools(Pipeline& pipeline);

// What the caller's grant makes of the gateway's.
operations::Ceilings CeilingsOf(const operations::Operation& operation, const Listing& listing);
// Such as "30 s, or up to 60 s with timeout_ms; 512 MiB of memory".
std::string LimitsOf(const operations::Operation& operation, const Listing& listing);

// Those that work in a session, in the order that a model uses them.
std::vector<Tool> SessionTools(Sessions& sessions, agent::Agent& agent,
                               const operations::Ceilings& ceilings);

Tool ExecTool(Sessions& sessions, agent::Agent& agent, const operations::Ceilings& ceilings);
std::vector<Tool> FileTools(Sessions& sessions);
std::vector<Tool> CommandTools(Sessions& sessions);

inline constexpr std::string_view kExampleId = "0b9f6c1e-3d5a-4c7e-9f21-6a8d4e2b7c10";

// A tool that is no job, and whose answer is a view.
struct FreeTool {
  std::string name;
  // What hides it, to a policy.
  std::string operation;
  std::string purpose;
  std::string limits;
  json::Value schema = json::Object{{"type", "object"}};
  json::Value example = json::Object();
  json::Array gives;
  json::Object annotations = {};
  std::function<Sessions::View(SessionAccess access, const json::Value& arguments)> run;
};
Tool FreeToolOf(FreeTool tool);

// Adds the two arguments that name a session.
json::Value WithSessionProperties(json::Value schema);
// Reads them, and takes the token, which is a secret, out of the call's arguments.
SessionRef TakeSession(ToolCall& call);
// The same, for a call that is no job.
SessionAccess AccessOf(ToolCall& call);

}  // namespace tollbox::gateway::mcp
