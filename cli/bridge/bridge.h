#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <iosfwd>
#include <string>
#include <string_view>

#include "cli/bridge/upstream.h"
#include "common/files/unique_fd.h"

namespace tollbox::cli {

// The one folder of the user's that a model may read and write. Paths are the model's, so none may
// climb out, and no link is followed. Errors are in words for it. Thread-safe.
class SharedFolder {
 public:
  static constexpr size_t kMaxFileBytes = 256 << 20;

  static absl::StatusOr<SharedFolder> Open(const std::filesystem::path& folder);

  const std::filesystem::path& path() const { return path_; }

  absl::StatusOr<std::string> Read(std::string_view file) const;
  // Makes the folders that it needs. The file appears whole, or not at all.
  absl::Status Write(std::string_view file, std::string_view content, bool overwrite) const;

 private:
  struct Place {
    UniqueFd folder;
    std::string name;
  };

  SharedFolder(std::filesystem::path path, UniqueFd root)
      : path_(std::move(path)), root_(std::move(root)) {}

  absl::StatusOr<Place> Reach(std::string_view file, bool make_folders) const;

  std::filesystem::path path_;
  UniqueFd root_;
};

// Serves MCP's stdio transport, one message a line, by passing each request on to the gateway.
// Several may be under way at once. Returns when the input has ended and all are answered.
// `shared` may be null.
void ServeBridge(std::istream& in, std::ostream& out, Upstream& upstream,
                 const SharedFolder* shared);

}  // namespace tollbox::cli
