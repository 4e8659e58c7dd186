#pragma once

#include <string_view>

#include "gateway/sessions/client/session.h"
#include "libs/json/value.h"

// What every door shows of a session, apart from the results of its jobs.
namespace tollbox::gateway {

json::Value ViewOf(const Session& session);
json::Value ViewOf(const session::v1::Snapshot& snapshot);
json::Value ViewOf(const sandbox::v1::ListCommandsResponse& listed);
json::Value ViewOf(std::string_view command_id, const sandbox::v1::ReadCommandResponse& command);
json::Value ViewOf(std::string_view path, const sandbox::v1::ReadFileResponse& folder);

// Adds `resumed`, if we have paused and resumed the session since its last change.
json::Value NoteResume(const Session& session, json::Value view);

}  // namespace tollbox::gateway
