#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

// A read-only root filesystem, and what is known of it. scripts/lib/image.sh describes its folder.
struct Image {
  using Table = std::map<std::string, std::string>;

  // Links are resolved now, so that a later build cannot change an image under its digest.
  // FailedPrecondition: it is missing or damaged.
  static absl::StatusOr<Image> Load(std::string name, const std::filesystem::path& folder);

  // InvalidArgument, in words for the caller: the image lacks a part that the command needs.
  absl::Status CheckParts(const job::v1::Command& command) const;

  std::string name;
  std::filesystem::path root;
  // "sha256:" and 64 hex digits.
  std::string digest;
  // Whether it came as an OCI image, so that nothing is known of its programs' versions.
  bool is_oci = false;
  // Where its commands start.
  std::string workdir;
  Table environment;
  // From each package's name to its version.
  Table packages;
  // From the name of each part that it has, such as "shell" or "node", to where a job finds it.
  Table parts;
  // As scripts/build-node-snapshot makes it, or empty.
  std::filesystem::path snapshots;
};

// From each package's name to its version. Empty if the lock file cannot be read.
Image::Table ReadPackages(const std::filesystem::path& lock);

}  // namespace tollbox::executor
