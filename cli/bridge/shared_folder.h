#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>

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

}  // namespace tollbox::cli
