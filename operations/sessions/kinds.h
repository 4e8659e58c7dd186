#pragma once

#include "operations/operation.h"

// Two more kinds of sandbox_exec, beside SandboxExec's `bash`. They share its name, so a policy
// tells them apart by the argument `kind`.
namespace tollbox::operations {

// Lists or calls the tools of an MCP server, with a client that runs inside the session.
const Operation& SandboxExecMcp();

// Has a model work in the session. Its job only reserves the session: the gateway does the work,
// and leaves the report in the outcome's `tool_output_json`.
const Operation& SandboxExecAgent();

// The arguments of all three kinds, by name.
json::Value PropertiesOfAllKinds();

// Whether an MCP server's `endpoint` is a URL, and not a command that starts it.
bool IsUrl(std::string_view endpoint);

}  // namespace tollbox::operations
