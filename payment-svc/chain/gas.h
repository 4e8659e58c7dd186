#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <optional>

#include "common/telemetry/metrics.h"
#include "operations/problem.h"
#include "payment-svc/chain/node.h"

namespace tollbox::payment {

// What a transaction offers for each unit of gas, in wei.
struct Fees {
  // What is likely to be mined soon, within the ceiling. Nothing if the market is above it.
  static std::optional<Fees> Market(int64_t base_fee, int64_t priority_fee, int64_t ceiling);
  // Enough to replace a transaction that offers these, and at least `market`. Nothing if that
  // would pass the ceiling.
  std::optional<Fees> Raised(const Fees& market, int64_t ceiling) const;

  bool operator==(const Fees&) const = default;

  int64_t max = 0;
  int64_t priority = 0;
};

// A smart wallet's code runs at our cost. This leaves room to check a passkey with no precompile.
inline constexpr int64_t kMostTransferGas = 600'000;

// A gas limit. The margin covers a payee whose balance falls to zero meanwhile, which costs more to
// write.
inline int64_t WithMargin(int64_t gas) { return gas + gas / 3; }

// The wallet that pays for gas, and what it may pay. Calls block, and are thread-safe.
class GasWallet {
 public:
  GasWallet(const Node& node, const evm::Address& address, int64_t fee_ceiling,
            telemetry::Registry& metrics);

  const evm::Address& address() const { return address_; }
  int64_t fee_ceiling() const { return fee_ceiling_; }

  // Also updates the gauges of fees.
  absl::StatusOr<std::optional<Fees>> MarketFees(const Block& head) const;
  // In wei, or the largest int64_t, which is over nine ether. Also updates the gauge.
  absl::StatusOr<int64_t> Balance() const;
  // The 503 to give, if we could not pay for a burst of settlements now.
  absl::StatusOr<std::optional<Problem>> Obstacle(const Block& head) const;
  // The same, for a caller that has read the balance.
  absl::StatusOr<std::optional<Problem>> Obstacle(const Block& head, const evm::Word& wei) const;

 private:
  absl::StatusOr<int64_t> RecentPriorityFee() const;

  const Node& node_;
  const evm::Address address_;
  const int64_t fee_ceiling_;
  telemetry::Gauge& balance_ether_;
  telemetry::Gauge& reserve_ether_;
  telemetry::Gauge& base_fee_gwei_;
  mutable absl::Mutex mutex_;
  mutable int64_t priority_fee_ ABSL_GUARDED_BY(mutex_) = 0;
  mutable absl::Time priority_fee_read_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace tollbox::payment
