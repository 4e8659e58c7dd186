#include "executor-svc/capacity/slots.h"

namespace tollbox::executor {

Task<absl::StatusOr<Slots::Slot>> Slots::Acquire(absl::Duration timeout,
                                                 std::stop_token cancelled) {
  Waiter waiter;
  {
    const std::scoped_lock lock(mutex_);
    if (free_ > 0) {
      --free_;
      in_use_.Increment();
      co_return Slot(this);
    }
    if (queue_.size() >= max_queued_ || timeout <= absl::ZeroDuration()) {
      co_return absl::ResourceExhaustedError("every sandbox is busy, and the job cannot queue");
    }
    queue_.push_back(&waiter);
    queued_.Increment();
  }
  {
    // The copy outlives this frame, which Set may resume and destroy.
    const std::stop_callback on_cancel(cancelled, [&waiter] { Latch(waiter.woken).Set(); });
    co_await waiter.woken.WaitFor(timeout);
  }
  const std::scoped_lock lock(mutex_);
  if (waiter.granted) co_return Slot(this);
  queue_.remove(&waiter);
  queued_.Decrement();
  if (cancelled.stop_requested()) co_return absl::CancelledError("the job was cancelled");
  co_return absl::ResourceExhaustedError("no sandbox came free in time");
}

void Slots::Release() {
  std::unique_lock lock(mutex_);
  if (queue_.empty()) {
    ++free_;
    in_use_.Decrement();
    return;
  }
  Waiter& next = *queue_.front();
  queue_.pop_front();
  queued_.Decrement();
  next.granted = true;
  const Latch woken = next.woken;
  lock.unlock();
  woken.Set();
}

}  // namespace tollbox::executor
