#pragma once

#include <absl/status/statusor.h>

#include "executor-svc/sessions/read_budget.h"
#include "executor-svc/sessions/session.h"

// A session's files, reached through its init. Errors are those of sandbox.proto. Whatever the init
// says, these take bounded time and memory.
namespace tollbox::executor::session_files {

// Gives the file's size.
Task<absl::StatusOr<int64_t>> Write(Session& session, const job::v1::File& file, bool append);

Task<absl::StatusOr<sandbox::v1::ReadFileResponse>> Read(
    Session& session, const sandbox::v1::ReadFileRequest& request, ReadBudget& budget);

// Writes the command's files, and checks its working directory.
Task<absl::Status> Prepare(Session& session, const job::v1::Command& command);

// Adds each of the job's artifacts to the outcome, or the reason why it is missing.
Task<> CollectArtifacts(Session& session, const job::v1::Job& job, job::v1::Outcome& outcome);

}  // namespace tollbox::executor::session_files
