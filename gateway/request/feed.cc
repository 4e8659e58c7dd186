#include "gateway/request/feed.h"

#include "libs/text/text.h"

namespace tollbox::gateway {

void Feed::Push(Event event) {
  absl::ReleasableMutexLock lock(mutex_);
  Output* const unread = events_.empty() ? nullptr : std::get_if<Output>(&events_.back());
  if (const Output* more = std::get_if<Output>(&event); more != nullptr && unread != nullptr) {
    unread->standard_output += more->standard_output;
    unread->standard_error += more->standard_error;
  } else {
    events_.push_back(std::move(event));
  }
  const Latch ready = ready_;
  lock.Release();
  ready.Set();
}

void Feed::PushOutput(std::string_view standard_output, std::string_view standard_error) {
  Push(Output{text::ToValidUtf8(standard_output), text::ToValidUtf8(standard_error)});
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
