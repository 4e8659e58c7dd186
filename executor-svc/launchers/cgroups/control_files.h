#pragma once

#include <absl/status/statusor.h>
#include <poll.h>

#include <filesystem>
#include <string_view>
#include <vector>

#include "common/files/unique_fd.h"

namespace tollbox::executor::cgroups {

absl::Status Write(const std::filesystem::path& file, std::string_view value);

// The number on the line "KEY NUMBER". With an empty key, the number that is the whole file.
absl::StatusOr<int64_t> ReadNumber(const std::filesystem::path& file, std::string_view key = "");

// The same for a file that is read many times, and so is kept open.
class Counter {
 public:
  Counter(std::filesystem::path file, std::string_view key) : path_(std::move(file)), key_(key) {}
  absl::StatusOr<int64_t> Read();
  // For a file of events: ready once it has changed since the last Read.
  pollfd Watch() const { return {.fd = file_.get(), .events = POLLPRI}; }

 private:
  const std::filesystem::path path_;
  const std::string_view key_;
  UniqueFd file_;
};

// The processes in one group, less those that our pid namespace cannot see.
std::vector<pid_t> Members(const std::filesystem::path& group);

// The groups just below one.
std::vector<std::filesystem::path> Children(const std::filesystem::path& group);

// Kills all that is in a group and below it, and removes them. A group that is gone is no error.
absl::Status Destroy(const std::filesystem::path& group);

}  // namespace tollbox::executor::cgroups
