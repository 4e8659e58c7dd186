#include "executor-svc/pool/pool.h"

#include <absl/status/status_macros.h>

#include <algorithm>
#include <vector>

#include "common/telemetry/log.h"

namespace tollbox::executor {

Pool::Pool(int size, Boot boot, Metrics& metrics, absl::Duration idle_time)
    : size_(size), boot_(std::move(boot)), metrics_(metrics), idle_time_(idle_time) {}

absl::StatusOr<Booted> Pool::Take(const Shape& shape) {
  while (std::optional<Booted> booted = TakeReady(shape)) {
    tender_.Wake();
    if (!IsWaiting(*booted->sandbox)) continue;
    metrics_.pool_takes[PoolResult::kHit].Increment();
    return *std::move(booted);
  }
  metrics_.pool_takes[PoolResult::kMiss].Increment();
  ABSL_ASSIGN_OR_RETURN(Booted booted, boot_(shape));
  if (size_ > 0) AddPlace(shape);
  return booted;
}

std::list<Pool::Stock>::iterator Pool::Find(const Shape& shape) {
  return std::ranges::find(stocks_, shape, &Stock::shape);
}

std::optional<Booted> Pool::TakeReady(const Shape& shape) {
  const std::scoped_lock lock(mutex_);
  const auto stock = Find(shape);
  if (stock == stocks_.end()) return std::nullopt;
  stock->used_at = clock_.Elapsed();
  stocks_.splice(stocks_.begin(), stocks_, stock);
  if (stock->ready.empty()) return std::nullopt;
  Booted booted = std::move(stock->ready.front());
  stock->ready.pop_front();
  metrics_.pooled.Decrement();
  return booted;
}

void Pool::AddPlace(const Shape& shape) {
  const std::scoped_lock lock(mutex_);
  auto stock = Find(shape);
  if (stock == stocks_.end()) {
    stock = stocks_.emplace(stocks_.begin());
    stock->shape = shape;
    stock->used_at = clock_.Elapsed();
  }
  stock->places = std::min(stock->places + 1, (size_ + 1) / 2);
  size_t left = size_;
  for (Stock& one : stocks_) {
    one.places = std::min(one.places, left);
    left -= one.places;
  }
  tender_.Wake();
}

std::optional<Shape> Pool::Trim() {
  // Declared before the lock, so that sandboxes are destroyed without it.
  std::vector<Booted> surplus;
  const std::scoped_lock lock(mutex_);
  for (Stock& stock : stocks_) {
    if (clock_.Elapsed() - stock.used_at > idle_time_) stock.places = 0;
    for (; stock.ready.size() > stock.places; stock.ready.pop_front()) {
      surplus.push_back(std::move(stock.ready.front()));
      metrics_.pooled.Decrement();
    }
  }
  stocks_.remove_if([](const Stock& stock) { return stock.places == 0; });
  const Stock* emptiest = nullptr;
  for (const Stock& stock : stocks_) {
    if (stock.ready.size() == stock.places) continue;
    if (emptiest == nullptr || stock.ready.size() < emptiest->ready.size()) emptiest = &stock;
  }
  return emptiest != nullptr ? std::optional(emptiest->shape) : std::nullopt;
}

absl::Duration Pool::Tend() {
  const std::optional<Shape> wanted = Trim();
  if (!wanted) return idle_time_ / 10;
  absl::StatusOr<Booted> booted = boot_(*wanted);
  const std::scoped_lock lock(mutex_);
  // Only this thread removes a stock, so it is still there.
  Stock& stock = *Find(*wanted);
  if (booted.ok()) {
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
