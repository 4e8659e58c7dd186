#pragma once

#include <vector>

#include "gateway/agent/agent.h"
#include "gateway/mcp/tool.h"
#include "gateway/sessions/sessions.h"

// The tools that work in a session. What they are given must outlive them.
namespace tollbox::gateway::mcp {

// All of them, in the order that a model uses them.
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
Visit VisitOf(ToolCall& call);

}  // namespace tollbox::gateway::mcp
