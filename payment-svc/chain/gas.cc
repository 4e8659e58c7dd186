#include "payment-svc/chain/gas.h"

#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include "common/telemetry/log.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

// Enough for a queue of jobs that were let in before any of them was settled.
constexpr int64_t kReserveGas = 64 * 100'000;

// It moves slowly, and every paid call needs it.
constexpr absl::Duration kPriorityFeeLife = absl::Seconds(2);

// Nodes take a replacement that offers a tenth more.
int64_t Bumped(int64_t fee) { return fee + fee / 8 + 1; }

double ToEther(const evm::Word& wei) {
  double number = 0;
  for (const char byte : wei.bytes()) number = 256 * number + static_cast<unsigned char>(byte);
  return number / 1e18;
}

}  // namespace

std::optional<Fees> Fees::Market(int64_t base_fee, int64_t priority_fee, int64_t ceiling) {
  if (base_fee >= ceiling) return std::nullopt;
  const int64_t priority = std::min(priority_fee, ceiling - base_fee);
  return Fees{.max = std::min(2 * base_fee + priority, ceiling), .priority = priority};
}

std::optional<Fees> Fees::Raised(const Fees& market, int64_t ceiling) const {
  const Fees raised{.max = std::max(Bumped(max), market.max),
                    .priority = std::max(Bumped(priority), market.priority)};
  return raised.max <= ceiling ? std::optional(raised) : std::nullopt;
}

GasWallet::GasWallet(const Node& node, const evm::Address& address, int64_t fee_ceiling,
                     telemetry::Registry& metrics)
    : node_(node),
      address_(address),
      fee_ceiling_(fee_ceiling),
      balance_ether_(
          metrics.GetGauge("tollbox_payment_gas_balance_ether", "What the gas wallet holds.")),
      reserve_ether_(metrics.GetGauge("tollbox_payment_gas_reserve_ether",
                                      "The balance below which paid calls are refused.")),
      base_fee_gwei_(
          metrics.GetGauge("tollbox_payment_base_fee_gwei", "The chain's price of gas.")) {
  metrics.GetGauge("tollbox_payment_max_fee_gwei", "The most that we pay for gas.")
      .Set(static_cast<double>(fee_ceiling) / 1e9);
}

absl::StatusOr<std::optional<Fees>> GasWallet::MarketFees(const Block& head) const {
  ABSL_ASSIGN_OR_RETURN(const int64_t priority_fee, RecentPriorityFee());
  const std::optional<Fees> fees = Fees::Market(head.base_fee, priority_fee, fee_ceiling_);
  base_fee_gwei_.Set(static_cast<double>(head.base_fee) / 1e9);
  reserve_ether_.Set(static_cast<double>(fees ? fees->max : fee_ceiling_) * kReserveGas / 1e18);
  return fees;
}

absl::StatusOr<int64_t> GasWallet::RecentPriorityFee() const {
  if (const absl::MutexLock lock(mutex_); absl::Now() - priority_fee_read_ < kPriorityFeeLife) {
    return priority_fee_;
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t fee, node_.PriorityFee());
  const absl::MutexLock lock(mutex_);
  priority_fee_ = fee;
  priority_fee_read_ = absl::Now();
  return fee;
}

absl::StatusOr<int64_t> GasWallet::Balance() const {
  ABSL_ASSIGN_OR_RETURN(const evm::Word wei, node_.Balance(address_));
  balance_ether_.Set(ToEther(wei));
  return wei.Saturated();
}

absl::StatusOr<std::optional<Problem>> GasWallet::Obstacle(const Block& head) const {
  ABSL_ASSIGN_OR_RETURN(const evm::Word wei, node_.Balance(address_));
  return Obstacle(head, wei);
}

absl::StatusOr<std::optional<Problem>> GasWallet::Obstacle(const Block& head,
                                                           const evm::Word& wei) const {
  balance_ether_.Set(ToEther(wei));
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, MarketFees(head));
  if (!fees) {
    log::Warning("fees are above payment.max_fee_gwei", {{"base_fee_wei", head.base_fee}});
    return CannotSettle("the chain's fees are above our ceiling");
  }
  if (wei.Saturated() / kReserveGas < fees->max) {
    log::Error("the gas wallet needs more ether", {{"address", address_.ToString()}});
    return CannotSettle("our wallet is out of gas");
  }
  return std::nullopt;
}

}  // namespace tollbox::payment
