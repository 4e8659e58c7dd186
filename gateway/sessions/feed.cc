#include "gateway/sessions/feed.h"

namespace tollbox::gateway {

void Feed::Push(Event event) {
  std::unique_lock lock(mutex_);
  events_.push_back(std::move(event));
  const Latch pushed = std::exchange(pushed_, Latch());
  lock.unlock();
  pushed.Set();
}

Task<std::optional<Feed::Event>> Feed::Next(absl::Duration patience) {
  std::unique_lock lock(mutex_);
  if (events_.empty()) {
    const Latch pushed = pushed_;
    lock.unlock();
    co_await pushed.WaitFor(patience);
    lock.lock();
  }
  if (events_.empty()) co_return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  co_return event;
}

}  // namespace tollbox::gateway
