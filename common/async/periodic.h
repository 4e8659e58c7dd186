#pragma once

#include <absl/time/time.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace tollbox {

// A thread that calls `step` at once, and again after the delay that each call returns.
// The destructor waits for a step under way, so declare it after all that the step uses.
class Periodic {
 public:
  explicit Periodic(std::function<absl::Duration()> step);

  // Cuts the current delay short, or the next one if a step is under way.
  void Wake();

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool woken_ = false;
  std::jthread thread_;
};

}  // namespace tollbox
