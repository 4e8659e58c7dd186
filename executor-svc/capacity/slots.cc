#include "executor-svc/capacity/slots.h"

#include <algorithm>

namespace tollbox::executor {

int Slots::HeldBy(const std::string& caller) const {
  const auto found = held_.find(caller);
  return found != held_.end() ? found->second : 0;
}

bool Slots::TryTake(const std::string& caller) {
  if (free_ == 0 || HeldBy(caller) >= capacity_.slots_per_caller) return false;
  --free_;
  ++held_[caller];
  in_use_.Increment();
  return true;
}

bool Slots::MayQueue(const std::string& caller) const {
  const size_t own =
      std::ranges::count_if(queue_, [&](const Waiter* one) { return one->caller == caller; });
  return queue_.size() < capacity_.queue && own < capacity_.queue_per_caller;
}

Task<absl::StatusOr<Slots::Slot>> Slots::Acquire(std::string caller, absl::Duration timeout,
                                                 std::stop_token cancelled) {
  Waiter waiter{.caller = caller};
  {
    const std::scoped_lock lock(mutex_);
    if (TryTake(caller)) co_return Slot(this, {caller});
    if (!MayQueue(caller) || timeout <= absl::ZeroDuration()) {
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
  if (waiter.granted) co_return Slot(this, {caller});
  queue_.remove(&waiter);
  queued_.Decrement();
  if (cancelled.stop_requested()) co_return absl::CancelledError("the job was cancelled");
  co_return absl::ResourceExhaustedError("no sandbox came free in time");
}

void Slots::Release(const std::string& caller) {
  std::unique_lock lock(mutex_);
  ++free_;
  if (--held_[caller] == 0) held_.erase(caller);
  in_use_.Decrement();
  const auto neediest =
      std::ranges::min_element(queue_, {}, [&](const Waiter* one) { return HeldBy(one->caller); });
  if (neediest == queue_.end() || !TryTake((*neediest)->caller)) return;
  Waiter& next = **neediest;
  queue_.erase(neediest);
  queued_.Decrement();
  next.granted = true;
  const Latch woken = next.woken;
  lock.unlock();
  woken.Set();
}

}  // namespace tollbox::executor
