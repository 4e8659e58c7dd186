#pragma once

#include <absl/time/time.h>

#include <condition_variable>
#include <mutex>

#include "common/async/task.h"

namespace tollbox {

// Counts tasks that finish by themselves, so that what they use can outlive them. Thread-safe.
class Scope {
 public:
  // Starts `task` in this thread.
  void Spawn(Task<> task) {
    Add(1);
    tollbox::Spawn(std::move(task), [this] { Add(-1); });
  }

  // Blocks until no task is running, and returns whether that came in time.
  bool Drain(absl::Duration timeout) {
    std::unique_lock lock(mutex_);
    return idle_.wait_for(lock, ToChronoMilliseconds(timeout), [this] { return running_ == 0; });
  }

 private:
  void Add(int count) {
    const std::scoped_lock lock(mutex_);
    running_ += count;
    if (running_ == 0) idle_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable idle_;
  int running_ = 0;
};

}  // namespace tollbox
