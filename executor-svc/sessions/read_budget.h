#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace tollbox::executor {

// Bounds the bytes of each session's files that are being gathered in the executor's own memory,
// where no sandbox's limit counts them. Thread-safe.
class ReadBudget {
 public:
  static constexpr int64_t kBytesPerSession = 64 << 20;

  // ResourceExhausted, in words for the caller, if they do not fit. Otherwise, Give must follow.
  absl::Status Take(const std::string& session_id, int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto found = taken_.find(session_id);
    if (bytes + (found == taken_.end() ? 0 : found->second) > kBytesPerSession) {
      return absl::ResourceExhaustedError(
          "At most 64 MiB of a session's files can be read at once. Wait for another read to end.");
    }
    taken_[session_id] += bytes;
    return absl::OkStatus();
  }

  void Give(const std::string& session_id, int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    taken_[session_id] -= bytes;
    if (taken_[session_id] == 0) taken_.erase(session_id);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, int64_t> taken_;
};

}  // namespace tollbox::executor
