#include "gateway/sessions/feed.h"

namespace tollbox::gateway {

void Feed::Push(Event event) {
  absl::ReleasableMutexLock lock(mutex_);
  events_.push_back(std::move(event));
  const Latch ready = ready_;
  lock.Release();
  ready.Set();
}

Task<std::optional<Feed::Event>> Feed::Next(absl::Duration patience) {
  const Latch ready = Ready();
  co_await ready.WaitFor(patience);
  co_return Take();
}

Latch Feed::Ready() {
  const absl::MutexLock lock(mutex_);
  return ready_;
}

std::optional<Feed::Event> Feed::Take() {
  const absl::MutexLock lock(mutex_);
  if (events_.empty()) return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  if (events_.empty()) ready_ = Latch();
  return event;
}

}  // namespace tollbox::gateway
