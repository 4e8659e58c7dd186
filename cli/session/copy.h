#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "cli/session/client.h"

// Moves files, folders and snapshots between this machine and the gateway, a piece at a time and
// with progress. A signal such as SIGINT ends a copy, and leaves no temporary file on either side.
namespace tollbox::cli {

// A place in a session, as `SESSION:PATH` names it.
struct RemotePath {
  // Nothing if the word is a local path: it has no colon, or a slash comes before the first.
  static absl::StatusOr<std::optional<RemotePath>> Parse(std::string_view word);

  // What follows /sessions/{id}.
  std::string Route() const;

  // Empty for the default one.
  std::string session;
  // Absolute, with no `.` or `..` part and no final slash.
  std::filesystem::path path;
  // The last part as it was typed. Empty if it stands for all that a folder holds, as `.` does.
  std::string name;
  bool ends_with_slash = false;
};

struct Copied {
  // The whole path of what was written.
  std::string destination;
  // For a folder, those of its tar.
  int64_t bytes = 0;
};

// As with `cp -r`, the source goes into a destination that is a folder, and otherwise takes its
// name. A folder goes as a tar, which takes a command in the session, and so is paid for.
absl::StatusOr<Copied> CopyToSession(SessionClient& client, const std::string& from, RemotePath to);
absl::StatusOr<Copied> CopyFromSession(SessionClient& client, const RemotePath& from,
                                       const std::string& to);

// `client` is the snapshot's. The file appears only if it has the digest.
absl::StatusOr<Copied> DownloadSnapshot(SessionClient& client, std::string_view digest,
                                        const std::filesystem::path& to);
// Fails if a download could not be put there.
absl::Status CheckDownloadPlace(const std::filesystem::path& file);

}  // namespace tollbox::cli
