#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <optional>

#include "common/telemetry/metrics.h"
#include "operations/problem.h"
#include "payment-svc/chain/node.h"
#include "payment-svc/chain/settings.h"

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

// What a transaction takes. The defaults are a lone transfer of USDC from a key.
struct Footprint {
  int64_t gas = 90'000;
  size_t data_bytes = 292;
};

// What a transaction would be charged now, in wei.
struct GasPrice {
  // In millionths of a dollar, rounded up.
  int64_t CostOf(const Footprint& footprint, int64_t ether_dollars) const;

  int64_t per_gas = 0;
  // A rollup's fee for the data of the default Footprint.
  int64_t data_fee = 0;
};

// A smart wallet's code runs at our cost. This leaves room to check a passkey with no precompile.
inline constexpr int64_t kMostTransferGas = 600'000;

// A gas limit. The margin covers a payee whose balance falls to zero meanwhile, which costs more to
// write.
inline int64_t WithMargin(int64_t gas) { return gas + gas / 3; }

// The wallet that pays for gas, and what it may pay. Calls block, and are thread-safe.
class GasWallet {
 public:
  // REQUIRES: settings.gas_key.
  GasWallet(const Node& node, const ChainSettings& settings, telemetry::Registry& metrics);

  const evm::Address& address() const { return address_; }
  // The most to offer for a unit of gas: max_fee_gwei, less the latest data fee spread over a lone
  // transfer's gas.
  int64_t FeeCeiling() const;

  // Also updates the gauges of fees.
  absl::StatusOr<std::optional<Fees>> MarketFees(const Block& head) const;
  // In wei, or the largest int64_t, which is over nine ether. Also updates the gauge.
  absl::StatusOr<int64_t> Balance() const;
  // The 503 to give, if we could not pay for a burst of settlements now.
  absl::StatusOr<std::optional<Problem>> Obstacle(const Block& head) const;
  // The same, for a caller that has read the balance.
  absl::StatusOr<std::optional<Problem>> Obstacle(const Block& head, const evm::Word& wei) const;

  // What it would cost now, in millionths of a dollar at the configured price of ether.
  absl::StatusOr<int64_t> CostOf(const Footprint& footprint, const Block& head) const;
  // The 402 to give, if settling a payment of `amount` would take too much of it.
  absl::StatusOr<std::optional<Problem>> Unprofitable(int64_t amount, const Footprint& footprint,
                                                      const Block& head) const;

 private:
  // What is paid on top of the base fee, in wei.
  struct Surcharges {
    int64_t DataFeePerGas() const { return data_fee / Footprint().gas; }

    int64_t priority_fee = 0;
    int64_t data_fee = 0;
  };

  absl::StatusOr<Surcharges> RecentSurcharges() const;

  const Node& node_;
  const ChainSettings& settings_;
  const evm::Address address_;
  telemetry::Gauge& balance_ether_;
  telemetry::Gauge& reserve_ether_;
  telemetry::Gauge& base_fee_gwei_;
  telemetry::Gauge& data_fee_gwei_;
  mutable absl::Mutex mutex_;
  mutable Surcharges surcharges_ ABSL_GUARDED_BY(mutex_);
  mutable absl::Time surcharges_read_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace tollbox::payment
