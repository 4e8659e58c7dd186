#include "executor-svc/capacity/slots.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

namespace tollbox::executor {

Task<absl::StatusOr<Slots::Grant>> Slots::Acquire(Demand demand, absl::Duration timeout,
                                                  std::stop_token cancelled) {
  if (demand.memory_bytes > capacity_.memory_bytes) {
    co_return absl::InvalidArgumentError(
        absl::StrCat("The sandbox needs ", demand.memory_bytes >> 20,
                     " MiB of memory, and this server has ", capacity_.memory_bytes >> 20,
                     " MiB for all of them. Lower the memory limit, or ask the operator about "
                     "executor.memory_mib."));
  }
  Waiter waiter{.demand = demand};
  CO_ASSIGN_OR_RETURN(const bool queued, Enqueue(waiter, timeout > absl::ZeroDuration()));
  if (queued) {
    {
      // The copy outlives this frame, which Set may resume and destroy.
      const std::stop_callback on_cancel(cancelled, [&waiter] { Latch(waiter.woken).Set(); });
      co_await waiter.woken.WaitFor(timeout);
    }
    if (!Leave(waiter)) {
      if (cancelled.stop_requested()) co_return absl::CancelledError("the job was cancelled");
      co_return absl::ResourceExhaustedError("no sandbox came free in time");
    }
  }
  co_return Grant{.slot = Lease(demand.session ? nullptr : this, {demand, /*slot=*/true}),
                  .memory = Lease(demand.memory_bytes == 0 ? nullptr : this, {demand, false})};
}

bool Slots::HasMemoryFor(const Demand& demand) {
  const absl::MutexLock lock(mutex_);
  return demand.memory_bytes <= capacity_.memory_bytes - bytes_taken_ &&
         (!demand.session || IsEligible(demand));
}

absl::StatusOr<bool> Slots::Enqueue(Waiter& waiter, bool may_wait) {
  absl::ReleasableMutexLock lock(mutex_);
  if (waiter.demand.session && !IsEligible(waiter.demand)) {
    return absl::ResourceExhaustedError("Sessions hold all the memory that they may have.");
  }
  queue_.push_back(&waiter);
  gauges_.queued.Increment();
  const std::vector<Latch> woken = Dispatch();
  const bool queued = !waiter.granted;
  const size_t own = std::ranges::count_if(
      queue_, [&](const Waiter* one) { return one->demand.caller == waiter.demand.caller; });
  const bool refused =
      queued && (!may_wait || queue_.size() > capacity_.queue || own > capacity_.queue_per_caller);
  if (refused) {
    queue_.pop_back();
    gauges_.queued.Decrement();
  }
  lock.Release();
  for (const Latch& latch : woken) latch.Set();
  if (!refused) return queued;
  return absl::ResourceExhaustedError("every sandbox is busy, and the job cannot queue");
}

bool Slots::Leave(Waiter& waiter) {
  absl::ReleasableMutexLock lock(mutex_);
  if (waiter.granted) return true;
  queue_.remove(&waiter);
  gauges_.queued.Decrement();
  // Smaller ones may have waited behind it.
  const std::vector<Latch> woken = Dispatch();
  lock.Release();
  for (const Latch& latch : woken) latch.Set();
  return false;
}

void Slots::Release(const Demand& demand, bool slot) {
  absl::ReleasableMutexLock lock(mutex_);
  slot ? CountSlot(demand.caller, -1) : CountMemory(demand, -1);
  const std::vector<Latch> woken = Dispatch();
  lock.Release();
  for (const Latch& latch : woken) latch.Set();
}

std::vector<Latch> Slots::Dispatch() {
  std::vector<Latch> woken;
  for (;;) {
    Waiter* next = nullptr;
    for (Waiter* one : queue_) {
      if (!IsEligible(one->demand)) continue;
      if (next == nullptr || HeldBy(one->demand.caller) < HeldBy(next->demand.caller)) next = one;
    }
    // Nobody passes the one whose turn it is, or small jobs would starve a large one.
    if (next == nullptr || next->demand.memory_bytes > capacity_.memory_bytes - bytes_taken_) {
      return woken;
    }
    queue_.remove(next);
    gauges_.queued.Decrement();
    if (!next->demand.session) CountSlot(next->demand.caller, +1);
    CountMemory(next->demand, +1);
    next->granted = true;
    woken.push_back(next->woken);
  }
}

bool Slots::IsEligible(const Demand& demand) const {
  const int64_t spare = capacity_.memory_bytes - session_bytes_ - demand.memory_bytes;
  if (demand.session) return spare >= capacity_.jobs_only_bytes;
  return spare >= 0 && slots_taken_ < capacity_.slots &&
         HeldBy(demand.caller) < capacity_.slots_per_caller;
}

int Slots::HeldBy(const std::string& caller) const {
  const auto found = held_.find(caller);
  return found != held_.end() ? found->second : 0;
}

void Slots::CountSlot(const std::string& caller, int change) {
  slots_taken_ += change;
  held_[caller] += change;
  if (held_[caller] == 0) held_.erase(caller);
  gauges_.in_use.Set(slots_taken_);
}

void Slots::CountMemory(const Demand& demand, int change) {
  bytes_taken_ += change * demand.memory_bytes;
  if (demand.session) session_bytes_ += change * demand.memory_bytes;
  gauges_.memory_bytes.Set(static_cast<double>(bytes_taken_));
}

}  // namespace tollbox::executor
