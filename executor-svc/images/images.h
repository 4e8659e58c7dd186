#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <string>

namespace tollbox::executor {

// A read-only root filesystem, as scripts/build-image makes it.
struct Image {
  std::filesystem::path root;
  // "sha256:" and 64 hex digits.
  std::string digest;
  // From each package's name to its version.
  std::map<std::string, std::string> packages;
};

class Images {
 public:
  // Reads NAME/digest and NAME/root for each NAME in the folder. Links are resolved now, so that a
  // later build cannot change an image under its digest.
  // FailedPrecondition: one is damaged, or there is no default image.
  static absl::StatusOr<Images> Load(const std::filesystem::path& folder);

  // An empty name means the default. InvalidArgument, in words for the caller: no such image.
  absl::StatusOr<const Image*> Find(const std::string& name) const;
  const std::map<std::string, Image>& all() const { return by_name_; }

 private:
  std::map<std::string, Image> by_name_;
};

}  // namespace tollbox::executor
