#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include "common/async/task.h"

namespace tollbox {

// Owns tasks that nobody awaits. The destructor waits for them, so declare it after all that they
// use, and never destroy it in a thread that they need. Thread-safe.
class Scope {
 public:
  ~Scope();

  // Starts `task` in this thread.
  void Spawn(Task<> task);

  // Blocks until no task is running, and returns whether that came in time.
  bool Drain(absl::Duration timeout = absl::InfiniteDuration());

 private:
  task_internal::Detached Own(Task<> task);

  absl::Mutex mutex_;
  int running_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tollbox
