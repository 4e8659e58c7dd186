#pragma once

#include <string_view>

#include "gateway/sessions/session_client.h"
#include "libs/json/value.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

// What every door shows of a session, apart from the results of its jobs.
namespace tollbox::gateway {

// {sessionId, state, image, label, createdAt, expiresAt}
json::Value ViewOf(const Session& session);

// {commandId, running, stdout, stderr, truncated, stdoutOffset, stderrOffset}, and once it has
// ended {success, exitCode, limitExceeded, durationMs}.
json::Value ViewOf(std::string_view command_id, const sandbox::v1::ReadCommandResponse& command);

// {path, entries: [{name, type, bytes}], truncated}
json::Value ViewOf(std::string_view path, const sandbox::v1::ReadFileResponse& folder);

}  // namespace tollbox::gateway
