#pragma once

#include <absl/time/time.h>

#include <memory>

#include "common/async/task.h"

namespace tollbox {

// A signal that is set once. Copies share it. Safe to use from any thread.
class Latch {
 public:
  Latch();

  // Resumes every waiter in this thread, so do not hold a lock that they may want.
  void Set() const;
  bool IsSet() const;

  Task<> Wait() const;
  // Returns whether it was set in time.
  Task<bool> WaitFor(absl::Duration timeout) const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

Task<> Sleep(absl::Duration duration);

}  // namespace tollbox
