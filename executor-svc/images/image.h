#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <string>

namespace tollbox::executor {

// A read-only root filesystem, as scripts/build-image makes it.
struct Image {
  // Reads `digest` and `root` in the folder. Links are resolved now, so that a later build cannot
  // change an image under its digest. FailedPrecondition: it is missing or damaged.
  static absl::StatusOr<Image> Load(const std::filesystem::path& folder);

  std::filesystem::path root;
  // "sha256:" and 64 hex digits.
  std::string digest;
  // As scripts/build-node-snapshot makes it, or empty.
  std::filesystem::path snapshots;
};

// From each package's name to its version. Empty if the lock file cannot be read.
std::map<std::string, std::string> ReadPackages(const std::filesystem::path& lock);

}  // namespace tollbox::executor
