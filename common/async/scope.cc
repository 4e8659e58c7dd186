#include "common/async/scope.h"

namespace tollbox {

Scope::~Scope() { Drain(); }

void Scope::Spawn(Task<> task) {
  {
    const absl::MutexLock lock(mutex_);
    ++running_;
  }
  Own(std::move(task));
}

task_internal::Detached Scope::Own(Task<> task) {
  {
    // What the task holds is destroyed before it stops counting.
    Task<> owned = std::move(task);
    co_await owned;
  }
  const absl::MutexLock lock(mutex_);
  --running_;
}

bool Scope::Drain(absl::Duration timeout) {
  const absl::MutexLock lock(mutex_);
  return mutex_.AwaitWithTimeout(
      absl::Condition(+[](int* running) { return *running == 0; }, &running_), timeout);
}

}  // namespace tollbox
