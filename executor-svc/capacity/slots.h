#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <climits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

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
  // How many sessions there may be. They take no slot.
  int sessions = 0;
};

// The right to have a sandbox. One that comes free goes to the waiting caller who holds the fewest,
// and among equals to the first who asked. Thread-safe.
class Slots {
  struct GiveBack {
    void operator()(Slots* slots) const { slots->Release(caller); }
    std::string caller;
  };

 public:
  // Its destructor may resume the next in the queue, so hold no lock. It must not outlive Slots.
  using Slot = std::unique_ptr<Slots, GiveBack>;

  Slots(const Capacity& capacity, telemetry::Gauge& in_use, telemetry::Gauge& queued)
      : capacity_(capacity), free_(capacity.slots), in_use_(in_use), queued_(queued) {}

  // ResourceExhausted: the queue is full, or the time ran out. Cancelled: `cancelled` was stopped.
  Task<absl::StatusOr<Slot>> Acquire(std::string caller, absl::Duration timeout,
                                     std::stop_token cancelled);

 private:
  struct Waiter {
    const std::string& caller;
    Latch woken;
    bool granted = false;
  };

  void Release(const std::string& caller);
  // These need the lock.
  int HeldBy(const std::string& caller) const;
  bool TryTake(const std::string& caller);
  bool MayQueue(const std::string& caller) const;

  const Capacity capacity_;
  std::mutex mutex_;
  int free_;
  std::map<std::string, int> held_;
  std::list<Waiter*> queue_;
  telemetry::Gauge& in_use_;
  telemetry::Gauge& queued_;
};

}  // namespace tollbox::executor
