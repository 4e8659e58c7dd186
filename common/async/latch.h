#pragma once

#include <absl/time/time.h>

#include <memory>
#include <stop_token>

#include "common/async/task.h"

namespace tollbox {

// An event that is set once, for coroutines to wait on. Copies share it. Thread-safe.
//
// A waiter goes on in the thread that ended its wait: the one that called Set or requested `stop`,
// or the process's one timer thread.
class Latch {
 public:
  Latch();

  // Resumes every waiter in this thread, so do not hold a lock that they may want.
  void Set() const;
  bool IsSet() const;

  // Ends once it is set, or `stop` is requested.
  Task<> Wait(std::stop_token stop = {}) const;
  // The same with a time limit. Returns whether it is set.
  Task<bool> WaitFor(absl::Duration timeout, std::stop_token stop = {}) const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

// Goes on in the timer thread, or sooner in the thread that requests `stop`.
Task<> Sleep(absl::Duration duration, std::stop_token stop = {});

}  // namespace tollbox
