#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <poll.h>

#include <cstdint>
#include <memory>

#include "common/files/unique_fd.h"
#include "executor-svc/launchers/cgroups/layout.h"

// The memory controller, in both versions: setting a limit, finding ours, and counting how often
// one was hit.
namespace tollbox::executor::cgroups {

// It leaves the group no swap.
absl::Status LimitMemory(const Layout& group, int64_t bytes);

// The lowest limit on a group and on those above it, or INT64_MAX.
int64_t EffectiveMemoryLimit(const Layout& group);

// The machine's memory, or the limit on this process's container or service if that is lower.
int64_t AvailableMemory();

// Counts how often a v1 group, or any group above it, has run out of memory. No file has that
// number, so it listens for the kernel's notices. Thread-safe.
class OomNotices {
 public:
  static absl::StatusOr<std::unique_ptr<OomNotices>> Open(const Layout& group);
  int64_t Count();
  // Ready once there has been another since the last Count.
  pollfd Watch() const { return {.fd = events_.get(), .events = POLLIN}; }

 private:
  explicit OomNotices(UniqueFd events) : events_(std::move(events)) {}

  const UniqueFd events_;
  absl::Mutex mutex_;
  int64_t count_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tollbox::executor::cgroups
