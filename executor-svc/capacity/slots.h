#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <climits>
#include <list>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "common/async/latch.h"
#include "common/async/task.h"
#include "common/telemetry/metrics.h"

namespace tollbox::executor {

struct Capacity {
  // How many sandboxes may be at work at once, and how many jobs may wait for one.
  int slots = 1;
  size_t queue = 0;
  // The most of each that one caller may have.
  int slots_per_caller = INT_MAX;
  size_t queue_per_caller = SIZE_MAX;
  // How many more sandboxes may be started ahead of their jobs.
  int pool = 0;
  // How many sessions there may be. They take memory, and no slot.
  int sessions = 0;
  // What the memory limits of all jobs and sessions may add up to.
  int64_t memory_bytes = INT64_MAX;
  // The part of that which sessions may not have.
  int64_t jobs_only_bytes = 0;
};

// What one job or session asks for.
struct Demand {
  std::string caller;
  int64_t memory_bytes = 0;
  bool session = false;
};

// Admits jobs by slots and memory, and sessions by memory. What comes free goes to the waiting
// caller who holds the fewest slots, and among equals to the first who asked. Sessions have only a
// part of the memory, so idle ones cannot starve the jobs. Thread-safe.
class Slots {
  struct GiveBack {
    void operator()(Slots* slots) const { slots->Release(demand, slot); }
    Demand demand;
    // With an initializer, an empty Lease could not be made.
    bool slot;
  };

 public:
  // Its destructor may resume the next in the queue, so hold no lock. It must not outlive Slots.
  using Lease = std::unique_ptr<Slots, GiveBack>;
  // Two leases, since a sandbox still holds memory for a moment after its job has ended.
  struct Grant {
    Lease slot, memory;
  };
  struct Gauges {
    telemetry::Gauge &in_use, &queued, &memory_bytes;
  };

  Slots(const Capacity& capacity, Gauges gauges) : capacity_(capacity), gauges_(gauges) {}

  //   InvalidArgument    in words for the caller: it needs more memory than there is in all
  //   ResourceExhausted  the queue is full, the time ran out, or sessions have all of their share
  //   Cancelled          `cancelled` was stopped
  Task<absl::StatusOr<Grant>> Acquire(Demand demand, absl::Duration timeout,
                                      std::stop_token cancelled);
  // Whether there is memory for it now.
  bool HasMemoryFor(const Demand& demand);
  // Whether there would be, if nothing else held any.
  bool CouldEverHold(const Demand& demand) const {
    return demand.memory_bytes <=
           (demand.session ? largest_session_bytes() : capacity_.memory_bytes);
  }
  int64_t largest_session_bytes() const {
    return capacity_.memory_bytes - capacity_.jobs_only_bytes;
  }

 private:
  struct Waiter {
    const Demand& demand;
    Latch woken;
    bool granted = false;
  };

  // Gives whether the waiter is in the queue, and has not been granted at once.
  absl::StatusOr<bool> Enqueue(Waiter& waiter, bool may_wait);
  // Gives whether it was granted after all.
  bool Leave(Waiter& waiter);
  void Release(const Demand& demand, bool slot);
  // Grants all that can be granted, and gives whom to wake once the lock is let go.
  std::vector<Latch> Dispatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether it could be granted once the jobs that run now have given their memory back.
  bool IsEligible(const Demand& demand) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int HeldBy(const std::string& caller) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountSlot(const std::string& caller, int change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountMemory(const Demand& demand, int change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Capacity capacity_;
  const Gauges gauges_;
  absl::Mutex mutex_;
  int slots_taken_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t bytes_taken_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t session_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, int> held_ ABSL_GUARDED_BY(mutex_);
  std::list<Waiter*> queue_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::executor
