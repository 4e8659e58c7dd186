#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace tollbox::iam {

// A file whose edits are taken up while the service runs. It compares content, so it also follows
// editors that rename, and mounts that swap a link. For one thread.
class WatchedFile {
 public:
  // Puts the content in force, or says what is wrong with it and changes nothing.
  using Adopt = std::function<absl::Status(std::string_view bytes)>;

  WatchedFile(std::filesystem::path path, Adopt adopt)
      : path_(std::move(path)), adopt_(std::move(adopt)) {}

  // InvalidArgument: it cannot be read, or was not adopted.
  absl::Status Load();
  // Loads an edit once two calls in a row have seen it, since half of a file may well be valid.
  // Says whether it tried.
  bool Poll();

  // Of the latest try.
  const absl::Status& status() const { return status_; }
  const std::filesystem::path& path() const { return path_; }

 private:
  void Try();

  std::filesystem::path path_;
  Adopt adopt_;
  absl::StatusOr<std::string> seen_;
  absl::StatusOr<std::string> tried_;
  absl::Status status_;
};

}  // namespace tollbox::iam
