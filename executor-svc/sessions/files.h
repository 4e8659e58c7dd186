#pragma once

#include <absl/status/statusor.h>

#include "executor-svc/sessions/session.h"

// A session's files, reached through its init. Errors are those of sandbox.proto. Whatever the init
// says, these take bounded time and memory.
namespace tollbox::executor::session_files {

// What the path names, and a folder's children.
Task<absl::StatusOr<sandbox::v1::ReadFileResponse>> List(Session& session, const std::string& path);

// It is short only at the file's end.
Task<absl::StatusOr<std::string>> ReadAt(Session& session, const std::string& path, int64_t offset,
                                         int64_t length);

// At offset 0 it makes or empties the file, and makes its folders.
Task<absl::Status> WriteAt(Session& session, const std::string& path, int64_t offset,
                           std::string_view bytes);

// Writes the command's files, and checks its working directory.
Task<absl::Status> Prepare(Session& session, const job::v1::Command& command);

// Adds each of the job's artifacts to the outcome, or the reason why it is missing.
Task<> CollectArtifacts(Session& session, const job::v1::Job& job, job::v1::Outcome& outcome);

}  // namespace tollbox::executor::session_files
