#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

#include "libs/json/value.h"

namespace tollbox::cli {

// Saves what a job made, trusting the reply with nothing but content: a file goes only to a path
// that the user named, below one folder, through no link, and is never executable.
class Artifacts {
 public:
  // For before the job is paid for. InvalidArgument: a path leaves the folder, or is in the way.
  static absl::StatusOr<Artifacts> Plan(const std::vector<std::string>& paths,
                                        const std::filesystem::path& folder, bool replace);

  // Relative to the workspace, and to the folder.
  const std::vector<std::string>& paths() const { return paths_; }

  // `artifact` is an item of a reply's `artifacts`. Gives the file's path.
  absl::StatusOr<std::filesystem::path> Save(const json::Value& artifact) const;

 private:
  absl::Status CheckPlace(const std::filesystem::path& path) const;

  std::vector<std::string> paths_;
  std::filesystem::path folder_;
  bool replace_ = false;
};

}  // namespace tollbox::cli
