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
Tool WriteFileTool(Sessions& sessions);
Tool ReadFileTool(Sessions& sessions);

// Adds the two arguments that name a session.
json::Value WithSessionProperties(json::Value schema);
// Reads them, and takes the token, which is a secret, out of the call's arguments.
SessionRef TakeSession(ToolCall& call);
// The same, for a call that is no job.
SessionAccess AccessOf(ToolCall& call);

}  // namespace tollbox::gateway::mcp
