#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <deque>
#include <expected>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "common/async/periodic.h"
#include "executor-svc/pool/booted.h"
#include "executor-svc/telemetry/metrics.h"
#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor {

// Sandboxes that are started before their jobs and sessions, each used once. Thread-safe.
//
// It learns what to keep. Each job that finds none of its shape earns that shape one more place,
// up to half of all. When there are too many, the shape that was used least lately gives one up.
class Pool {
 public:
  using Boot = std::function<absl::StatusOr<Booted>(const Shape&)>;

  // A shape that nobody has asked for in `idle_time` loses its places.
  Pool(int size, Boot boot, Metrics& metrics, absl::Duration idle_time = absl::Minutes(10));

  // Gives one that waits, or blocks to start one. Errors are those of `boot`.
  absl::StatusOr<Booted> Take(const Shape& shape);
  size_t size() const { return size_; }

 private:
  struct Stock {
    Shape shape;
    size_t places = 0;
    absl::Duration used_at;
    absl::Duration refill_at;
    std::deque<Booted> ready;
    // That of its newest sandbox, so that a stock which runs dry does not lose its zygote.
    std::shared_ptr<const void> origin;
  };

  std::optional<Booted> TakeReady(const Shape& shape);
  void AddPlace(const Shape& shape, std::shared_ptr<const void> origin);
  // Does one round of work in the background, and returns the time until the next.
  absl::Duration Tend();
  // Destroys what has lost its place. Gives a shape to start now, or else how long to rest.
  std::expected<Shape, absl::Duration> Trim();
  std::list<Stock>::iterator Find(const Shape& shape) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t size_;
  const Boot boot_;
  Metrics& metrics_;
  const absl::Duration idle_time_;
  const Stopwatch clock_;
  absl::Mutex mutex_;
  // The most lately used is first.
  std::list<Stock> stocks_ ABSL_GUARDED_BY(mutex_);
  Periodic tender_{[this] { return Tend(); }};
};

}  // namespace tollbox::executor
