#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <filesystem>
#include <string>
#include <utility>

#include "common/files/unique_fd.h"

namespace tollbox::local {

// Where one run of a program appends its output.
class LogFile {
 public:
  static constexpr int kOlderFiles = 4;

  static absl::StatusOr<LogFile> Open(const std::filesystem::path& path);

  int fd() const { return file_.get(); }

  // Both read only what was written since Open or the last rotation, and turn structured lines into
  // plain text. The errors that it logged, or else its last few lines.
  std::string LastWords() const;
  // A line for each warning.
  std::string Warnings() const;

  // If it has reached `max_bytes`, moves its lines to PATH.1, after those of PATH.1 to PATH.2, and
  // so on. The program writes to the file itself, so that we can never hold it up: a line that it
  // writes between our last read and the truncation is lost.
  absl::Status Rotate(off_t max_bytes);

 private:
  LogFile(std::filesystem::path path, UniqueFd file, off_t start)
      : path_(std::move(path)), file_(std::move(file)), start_(start) {}
  std::string Tail() const;

  std::filesystem::path path_;
  UniqueFd file_;
  off_t start_;
};

}  // namespace tollbox::local
