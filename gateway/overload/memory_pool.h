#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <cstdint>
#include <list>
#include <memory>
#include <stop_token>
#include <string>
#include <unordered_map>

#include "common/async/latch.h"
#include "common/async/worker_pool.h"
#include "common/telemetry/metrics.h"

namespace tollbox::gateway {

// One thing may be larger than the whole limit. It gets in when little else is there.
inline bool FitsWithin(int64_t limit, int64_t others, int64_t own) {
  return others + own <= limit || others <= limit / 8;
}

// A number of bytes that callers reserve and wait for. A caller may have a quarter of them, and all
// the callers at one address a half. What comes free goes first to the caller who holds least.
// Thread-safe.
class MemoryPool {
 public:
  // A share does not apply where its name is empty.
  struct Owner {
    std::string caller;
    std::string address;
    // No share applies, and it may use what is kept back, but it waits its turn.
    bool trusted = false;
  };

  // Gives its bytes back when it goes. The pool must outlive it.
  class Reservation {
   public:
    Reservation(MemoryPool& pool, Owner owner, int64_t bytes)
        : pool_(pool), owner_(std::move(owner)), bytes_(bytes) {}
    Reservation(const Reservation&) = delete;
    ~Reservation() { Resize(0); }

    int64_t bytes() const { return bytes_; }
    // It never waits, so it is for memory that is in use already.
    void Resize(int64_t bytes);

   private:
    MemoryPool& pool_;
    const Owner owner_;
    int64_t bytes_;
  };

  // `gauge` follows the bytes that are reserved. One that had to wait goes on in `resumer`, since
  // whoever frees memory may be a thread that cannot spare the time. The last `kept_back` bytes of
  // the limit are for trusted owners.
  MemoryPool(int64_t limit, telemetry::Gauge& gauge, WorkerPool& resumer, int64_t kept_back = 0)
      : limit_(limit), kept_back_(kept_back), gauge_(gauge), resumer_(resumer) {}

  // Null if there is no room now.
  std::unique_ptr<Reservation> TryReserve(const Owner& owner, int64_t bytes);
  // Null if no room came within `patience`, or before `stop`.
  Task<std::unique_ptr<Reservation>> Reserve(Owner owner, int64_t bytes, absl::Duration patience,
                                             std::stop_token stop = {});

 private:
  struct Waiter {
    const Owner& owner;
    const int64_t bytes;
    Latch granted;
  };
  using BytesByName = std::unordered_map<std::string, int64_t>;

  bool HasRoom(const Owner& owner, int64_t bytes) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Count(const Owner& owner, int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Counts them if they fit, and otherwise puts `waiter` in the queue, unless it is null.
  bool TakeOrQueue(const Owner& owner, int64_t bytes, Waiter* waiter);
  // False if it has left the queue already, with its bytes.
  bool Withdraw(Waiter* waiter);
  // Counts the change, and serves those whom it makes room for.
  void Adjust(const Owner& owner, int64_t bytes);

  const int64_t limit_;
  const int64_t kept_back_;
  telemetry::Gauge& gauge_;
  WorkerPool& resumer_;
  absl::Mutex mutex_;
  int64_t reserved_ ABSL_GUARDED_BY(mutex_) = 0;
  BytesByName by_caller_ ABSL_GUARDED_BY(mutex_);
  BytesByName by_address_ ABSL_GUARDED_BY(mutex_);
  // Each is an open call, so `max_calls` bounds them.
  std::list<Waiter*> queue_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::gateway
