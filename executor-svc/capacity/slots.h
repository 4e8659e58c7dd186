#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <list>
#include <memory>
#include <mutex>
#include <stop_token>

#include "common/async/latch.h"
#include "common/async/task.h"
#include "common/telemetry/metrics.h"

namespace tollbox::executor {

// The right to have a sandbox, handed out in the order asked. Thread-safe.
class Slots {
  struct GiveBack {
    void operator()(Slots* slots) const { slots->Release(); }
  };

 public:
  // Its destructor may resume the next in the queue, so hold no lock. It must not outlive Slots.
  using Slot = std::unique_ptr<Slots, GiveBack>;

  Slots(int count, size_t max_queued, telemetry::Gauge& in_use, telemetry::Gauge& queued)
      : free_(count), max_queued_(max_queued), in_use_(in_use), queued_(queued) {}

  // ResourceExhausted: the queue is full, or the time ran out. Cancelled: `cancelled` was stopped.
  Task<absl::StatusOr<Slot>> Acquire(absl::Duration timeout, std::stop_token cancelled);

 private:
  struct Waiter {
    Latch woken;
    bool granted = false;
  };

  void Release();

  std::mutex mutex_;
  int free_;
  std::list<Waiter*> queue_;
  const size_t max_queued_;
  telemetry::Gauge& in_use_;
  telemetry::Gauge& queued_;
};

}  // namespace tollbox::executor
