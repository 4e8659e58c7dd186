#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <utility>

#include "common/files/unique_fd.h"

namespace tollbox::local {

// Where one run of a program appends its output.
class LogFile {
 public:
  static absl::StatusOr<LogFile> Open(const std::filesystem::path& path);

  int fd() const { return file_.get(); }

  // Both read only what was written since Open, and turn structured lines into plain text.
  // The errors that it logged, or else its last few lines.
  std::string LastWords() const;
  // A line for each warning.
  std::string Warnings() const;

 private:
  LogFile(UniqueFd file, off_t start) : file_(std::move(file)), start_(start) {}
  std::string Tail() const;

  UniqueFd file_;
  off_t start_;
};

}  // namespace tollbox::local
