#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "libs/json/value.h"

namespace tollbox::cli {

// What goes into a job's workspace. Errors are InvalidArgument, and come before much is read.
class Inputs {
 public:
  // Adds a file, or a folder's files less the hidden ones and links, which may lead to secrets. A
  // path keeps its place below the working directory; one from outside it keeps only its last part.
  // Gives its path in the workspace.
  absl::StatusOr<std::string> Add(const std::filesystem::path& source);
  // Reads a descriptor to its end.
  absl::Status AddStandardInput(int descriptor);

  // From each path in the workspace to its content.
  const std::map<std::string, std::string>& files() const { return files_; }
  const std::string& standard_input() const { return standard_input_; }

 private:
  absl::Status AddFolder(const std::filesystem::path& source, const std::filesystem::path& place);
  absl::Status AddFile(const std::filesystem::path& source, const std::filesystem::path& place);
  absl::StatusOr<std::string> Read(int descriptor, std::string_view name) const;

  std::map<std::string, std::string> files_;
  std::string standard_input_;
  size_t bytes_ = 0;
};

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
