#include "payment-svc/chain/gas.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <cmath>

#include "common/telemetry/log.h"
#include "libs/evm/dollars.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

// Enough for a queue of jobs that were let in before any of them was settled.
constexpr int64_t kReserveGas = 64 * 100'000;

// They move slowly, and every paid call needs them.
constexpr absl::Duration kSurchargesLife = absl::Seconds(2);

// What an unsigned transaction has beside its call data.
constexpr int64_t kEnvelopeBytes = 48;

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

int64_t GasPrice::CostOf(const Footprint& footprint, int64_t ether_dollars) const {
  // The data fee grows more slowly than the data, so this is an upper bound too.
  const double data = std::max(
      1.0, static_cast<double>(footprint.data_bytes) / static_cast<double>(Footprint().data_bytes));
  const double wei = static_cast<double>(footprint.gas) * static_cast<double>(per_gas) +
                     data * static_cast<double>(data_fee);
  return static_cast<int64_t>(
      std::min(std::ceil(wei * static_cast<double>(ether_dollars) / 1e12), 1e15));
}

GasWallet::GasWallet(const Node& node, const ChainSettings& settings, telemetry::Registry& metrics)
    : node_(node),
      settings_(settings),
      address_(settings.gas_key->address()),
      balance_ether_(
          metrics.GetGauge("tollbox_payment_gas_balance_ether", "What the gas wallet holds.")),
      reserve_ether_(metrics.GetGauge("tollbox_payment_gas_reserve_ether",
                                      "The balance below which paid calls are refused.")),
      base_fee_gwei_(
          metrics.GetGauge("tollbox_payment_base_fee_gwei", "The chain's price of gas.")),
      data_fee_gwei_(metrics.GetGauge("tollbox_payment_data_fee_gwei",
                                      "A lone transfer's L1 data fee, for each unit of its gas.")) {
  metrics.GetGauge("tollbox_payment_max_fee_gwei", "The most that we pay for gas.")
      .Set(static_cast<double>(settings.max_fee_wei) / 1e9);
}

int64_t GasWallet::FeeCeiling() const {
  const absl::MutexLock lock(mutex_);
  return settings_.max_fee_wei - surcharges_.DataFeePerGas();
}

absl::StatusOr<std::optional<Fees>> GasWallet::MarketFees(const Block& head) const {
  ABSL_ASSIGN_OR_RETURN(const Surcharges surcharges, RecentSurcharges());
  const int64_t for_data = surcharges.DataFeePerGas();
  const std::optional<Fees> fees =
      Fees::Market(head.base_fee, surcharges.priority_fee, settings_.max_fee_wei - for_data);
  base_fee_gwei_.Set(static_cast<double>(head.base_fee) / 1e9);
  data_fee_gwei_.Set(static_cast<double>(for_data) / 1e9);
  const int64_t per_gas = fees ? fees->max + for_data : settings_.max_fee_wei;
  reserve_ether_.Set(static_cast<double>(per_gas) * kReserveGas / 1e18);
  return fees;
}

absl::StatusOr<GasWallet::Surcharges> GasWallet::RecentSurcharges() const {
  if (const absl::MutexLock lock(mutex_); absl::Now() - surcharges_read_ < kSurchargesLife) {
    return surcharges_;
  }
  Surcharges read;
  ABSL_ASSIGN_OR_RETURN(read.priority_fee, node_.PriorityFee());
  ABSL_ASSIGN_OR_RETURN(
      read.data_fee, node_.DataFee(static_cast<int64_t>(Footprint().data_bytes) + kEnvelopeBytes));
  const absl::MutexLock lock(mutex_);
  surcharges_ = read;
  surcharges_read_ = absl::Now();
  return read;
}

absl::StatusOr<int64_t> GasWallet::CostOf(const Footprint& footprint, const Block& head) const {
  ABSL_ASSIGN_OR_RETURN(const Surcharges surcharges, RecentSurcharges());
  // Nothing is sent for more than the ceiling.
  const int64_t most = settings_.max_fee_wei;
  const int64_t asked = std::min(head.base_fee, most) + std::min(surcharges.priority_fee, most);
  return GasPrice{std::min(asked, most), surcharges.data_fee}.CostOf(footprint,
                                                                     settings_.ether_dollars);
}

absl::StatusOr<std::optional<Problem>> GasWallet::Unprofitable(int64_t amount,
                                                               const Footprint& footprint,
                                                               const Block& head) const {
  constexpr int64_t kUnitsInCent = 10'000;
  ABSL_ASSIGN_OR_RETURN(const int64_t cost, CostOf(footprint, head));
  const int64_t least = 100 * cost / settings_.max_gas_percent;
  if (amount >= least) return std::nullopt;
  return Decline(
      reason::kGas,
      absl::StrCat("Settling this payment would cost $", evm::FormatDollars(cost),
                   " in gas just now, which is too much for $", evm::FormatDollars(amount),
                   ". Buy $", evm::FormatDollars((least / kUnitsInCent + 1) * kUnitsInCent),
                   " or more of credit at POST /credits, and call with its key."));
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
  ABSL_ASSIGN_OR_RETURN(const Surcharges surcharges, RecentSurcharges());
  if (wei.Saturated() / kReserveGas < fees->max + surcharges.DataFeePerGas()) {
    log::Error("the gas wallet needs more ether", {{"address", address_.ToString()}});
    return CannotSettle("our wallet is out of gas");
  }
  return std::nullopt;
}

}  // namespace tollbox::payment
