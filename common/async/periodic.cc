#include "common/async/periodic.h"

namespace tollbox {

Periodic::Periodic(std::function<absl::Duration()> step)
    : thread_([this, step = std::move(step)] {
        while (Pause(step())) {
        }
      }) {}

Periodic::~Periodic() {
  const absl::MutexLock lock(mutex_);
  stopping_ = woken_ = true;
}

void Periodic::Wake() {
  const absl::MutexLock lock(mutex_);
  woken_ = true;
}

bool Periodic::Pause(absl::Duration delay) {
  const absl::MutexLock lock(mutex_);
  mutex_.AwaitWithTimeout(absl::Condition(&woken_), delay);
  woken_ = false;
  return !stopping_;
}

}  // namespace tollbox
