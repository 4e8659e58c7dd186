#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <string_view>

#include "executor-svc/engine/guest.h"

// A sandbox's files, for one-shot jobs and sessions alike. Paths are as job.proto's File has them.
// Errors are those of sandbox.proto, and their words are ours: nothing that the init says reaches
// the caller as text. Whatever it says, these take bounded time and memory.
namespace tollbox::executor::workspace {

// What the path names, and a folder's children that sort after `after`. An empty path is the
// workspace.
Task<absl::StatusOr<sandbox::v1::ReadFileResponse>> List(Guest& guest, const std::string& path,
                                                         std::string after = "");
// Describes a link itself.
Task<absl::StatusOr<sandbox::v1::Entry>> Stat(Guest& guest, const std::string& path);

// Makes the folders above it too. False if it was there already.
Task<absl::StatusOr<bool>> MakeFolder(Guest& guest, const std::string& path);
Task<absl::Status> Move(Guest& guest, const std::string& path, const std::string& destination);

// Short only at the end of the file.
Task<absl::StatusOr<std::string>> ReadAt(Guest& guest, const std::string& path, int64_t offset,
                                         int64_t length);

// A folder goes with all that it holds.
Task<absl::Status> Remove(Guest& guest, const std::string& path);

inline std::optional<uint32_t> ModeOf(const job::v1::File& file) {
  return file.has_mode() ? std::optional(file.mode()) : std::nullopt;
}

// What an errno from the sandbox means, such as "it does not exist".
std::string_view Reason(uint32_t error);

// A file that arrives in pieces. They gather in a hidden file, so the path changes only on Commit.
// OutOfRange: there is no room for it.
class Upload {
 public:
  explicit Upload(std::string path);

  Task<absl::Status> Write(Guest& guest, int64_t offset, std::string_view bytes) const;
  // Replaces the file or adds to it, making it and its folders if need be. Gives its size.
  Task<absl::StatusOr<int64_t>> Commit(Guest& guest, bool append,
                                       std::optional<uint32_t> mode) const;
  Task<> Discard(Guest& guest) const;

 private:
  const std::string path_;
  const std::string staged_;
};

// Writes the command's files, and checks its working directory.
Task<absl::Status> Prepare(Guest& guest, const job::v1::Command& command);

// Adds each of the job's artifacts to the outcome, or the reason why it is missing.
Task<> CollectArtifacts(Guest& guest, const job::v1::Job& job, job::v1::Outcome& outcome);

}  // namespace tollbox::executor::workspace
