#pragma once

#include <string>

#include "operations/operation.h"
#include "operations/problem.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"
#include "tollbox/session/v1/session.pb.h"

// What can be told from iam-svc's record of a session.
namespace tollbox::gateway {

using Session = session::v1::Session;

// Active or paused.
bool IsOpen(const Session& session);
// We paused it and lost nothing, so the next call resumes it.
bool ResumesUnasked(const Session& session);
bool HasSandbox(const Session& session);

// Refuses with the 409 or 410 that says what became of it, unless it is active.
Answer<> CheckActive(const Session& session);
// The same, unless it is open.
Answer<> CheckOpen(const Session& session);

// Its sandbox, as its executor knows it.
sandbox::v1::SandboxName NameOf(const Session& session);

// Whose policy decides a call in the session: the caller's key, or else the session's owner.
job::v1::Caller ActingCaller(const job::v1::Caller& caller, const Session& session);

operations::SessionFacts FactsOf(const Session& session);
// Null if it has had no save.
json::Value SavedAt(const Session& session);
// Why it went back to its last save. Null unless it is paused for that.
json::Value CauseOfRollback(const Session& session);
std::string TimeText(const google::protobuf::Timestamp& time);

}  // namespace tollbox::gateway
