#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <functional>
#include <thread>

namespace tollbox {

// A thread that calls `step` at once, and again after the delay that each call returns.
// The destructor waits for a step under way, so declare it after all that the step uses.
class Periodic {
 public:
  explicit Periodic(std::function<absl::Duration()> step);
  ~Periodic();

  // Cuts the current delay short, or the next one if a step is under way.
  void Wake();

 private:
  // False once it must stop.
  bool Pause(absl::Duration delay);

  absl::Mutex mutex_;
  bool woken_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread thread_;
};

}  // namespace tollbox
