#include "common/async/periodic.h"

namespace tollbox {

Periodic::Periodic(std::function<absl::Duration()> step)
    : thread_([this, step = std::move(step)](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          // The cap keeps an infinite delay from overflowing the clock.
          const absl::Duration delay = std::min(step(), absl::Hours(24));
          std::unique_lock lock(mutex_);
          changed_.wait_for(lock, stop, absl::ToChronoNanoseconds(delay),
                            [this] { return woken_; });
          woken_ = false;
        }
      }) {}

void Periodic::Wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  changed_.notify_one();
}

}  // namespace tollbox
