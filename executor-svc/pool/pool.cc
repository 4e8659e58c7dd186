#include "executor-svc/pool/pool.h"

#include <absl/status/status_macros.h>

#include <algorithm>
#include <vector>

#include "common/telemetry/log.h"

namespace tollbox::executor {
namespace {

// A boot would slow down the job that has just taken a sandbox, so it waits as long as the pace of
// jobs allows. A fork costs too little to wait.
absl::Duration RefillDelay(const Shape& shape, absl::Duration since_last_job) {
  if (shape.launcher != nullptr && shape.launcher->name() == kZygote) return absl::ZeroDuration();
  return std::min(since_last_job / 4, absl::Milliseconds(50));
}

}  // namespace

Pool::Pool(int size, Boot boot, Metrics& metrics, absl::Duration idle_time)
    : size_(size), boot_(std::move(boot)), metrics_(metrics), idle_time_(idle_time) {}

absl::StatusOr<Booted> Pool::Take(const Shape& shape) {
  while (std::optional<Booted> booted = TakeReady(shape)) {
    tender_.Wake();
    if (!booted->guest->IsIntact()) continue;
    metrics_.pool_takes[PoolResult::kHit].Increment();
    return *std::move(booted);
  }
  metrics_.pool_takes[PoolResult::kMiss].Increment();
  ABSL_ASSIGN_OR_RETURN(Booted booted, boot_(shape));
  // A disk takes its room at once, so none is made ahead.
  if (size_ > 0 && !shape.options.on_disk) AddPlace(shape, booted.guest->origin());
  return booted;
}

std::list<Pool::Stock>::iterator Pool::Find(const Shape& shape) {
  return std::ranges::find(stocks_, shape, &Stock::shape);
}

std::optional<Booted> Pool::TakeReady(const Shape& shape) {
  const absl::MutexLock lock(mutex_);
  const auto stock = Find(shape);
  if (stock == stocks_.end()) return std::nullopt;
  const absl::Duration now = clock_.Elapsed();
  stock->refill_at = now + RefillDelay(shape, now - stock->used_at);
  stock->used_at = now;
  stocks_.splice(stocks_.begin(), stocks_, stock);
  if (stock->ready.empty()) return std::nullopt;
  Booted booted = std::move(stock->ready.front());
  stock->ready.pop_front();
  metrics_.pooled.Decrement();
  return booted;
}

void Pool::AddPlace(const Shape& shape, std::shared_ptr<const void> origin) {
  const absl::MutexLock lock(mutex_);
  auto stock = Find(shape);
  if (stock == stocks_.end()) {
    stock = stocks_.emplace(stocks_.begin());
    stock->shape = shape;
    stock->used_at = clock_.Elapsed();
  }
  // Swapped, so that the old one is let go without the lock.
  stock->origin.swap(origin);
  stock->places = std::min(stock->places + 1, (size_ + 1) / 2);
  size_t left = size_;
  for (Stock& one : stocks_) {
    one.places = std::min(one.places, left);
    left -= one.places;
  }
  tender_.Wake();
}

std::expected<Shape, absl::Duration> Pool::Trim() {
  // Declared before the lock, so that they are destroyed without it.
  std::vector<std::shared_ptr<const void>> origins;
  const absl::MutexLock lock(mutex_);
  for (Stock& stock : stocks_) {
    if (clock_.Elapsed() - stock.used_at > idle_time_) stock.places = 0;
    if (stock.places == 0) origins.push_back(std::move(stock.origin));
    for (; stock.ready.size() > stock.places; stock.ready.pop_front()) {
      metrics_.pooled.Decrement();
    }
  }
  stocks_.remove_if([](const Stock& stock) { return stock.places == 0; });
  const Stock* emptiest = nullptr;
  absl::Duration rest = idle_time_ / 10;
  for (const Stock& stock : stocks_) {
    if (stock.ready.size() == stock.places) continue;
    if (const absl::Duration left = stock.refill_at - clock_.Elapsed();
        left > absl::ZeroDuration()) {
      rest = std::min(rest, left);
    } else if (emptiest == nullptr || stock.ready.size() < emptiest->ready.size()) {
      emptiest = &stock;
    }
  }
  if (emptiest == nullptr) return std::unexpected(rest);
  return emptiest->shape;
}

absl::Duration Pool::Tend() {
  const std::expected<Shape, absl::Duration> wanted = Trim();
  if (!wanted) return wanted.error();
  absl::StatusOr<Booted> booted = boot_(*wanted);
  const bool is_gvisor_session = wanted->options.yields && wanted->launcher->name() == kGvisor;
  if (booted.ok() && is_gvisor_session) {
    // It freezes once its init says that it is idle. Frozen now, while gVisor still clears the
    // shell away, it could be left with a thread that spins.
    if (absl::Status failure = SyncWait(booted->Rehearse()); !failure.ok()) booted = failure;
  } else if (booted.ok()) {
    booted->guest->Freeze();
  }
  std::shared_ptr<const void> origin = booted.ok() ? booted->guest->origin() : nullptr;
  const absl::MutexLock lock(mutex_);
  // Only this thread removes a stock, so it is still there.
  Stock& stock = *Find(*wanted);
  if (booted.ok()) {
    stock.origin.swap(origin);
    stock.ready.push_back(*std::move(booted));
    metrics_.pooled.Increment();
  } else {
    // The next job of this shape finds out for itself.
    stock.places = 0;
    log::Warning("a sandbox for the pool did not start", {{"error", booted.status()}});
  }
  return absl::ZeroDuration();
}

}  // namespace tollbox::executor
