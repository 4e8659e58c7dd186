#include "payment-svc/accounts/redeemer.h"

#include <absl/status/status_macros.h>

#include "common/telemetry/log.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(250);
constexpr int kLooksPerStep = 16;
// A wallet's own code runs on our gas. An honest first redemption takes about 250,000.
constexpr int64_t kMostGas = 1'000'000;
// How long a node's receipts may trail its nonces.
constexpr absl::Duration kReceiptPatience = absl::Minutes(10);

evm::Address WalletOf(const Redemption& redemption) {
  return evm::Address::Parse(redemption.wallet).value();
}

}  // namespace

Redeemer::Redeemer(const ChainSettings& chain, const Node& node, const erc7710::Manager& manager,
                   postgres::Database& database, Redemptions& redemptions,
                   telemetry::Registry& metrics, Clock clock)
    : chain_(chain),
      node_(node),
      manager_(manager),
      gas_(node, chain.gas_key->address(), chain.max_fee_wei, metrics),
      transactions_(database, chain.Rail(), chain.network.usdc.chain_id, *chain.gas_key, clock),
      redemptions_(redemptions),
      clock_(std::move(clock)),
      redemptions_total_(metrics, "tollbox_payment_redemptions_total",
                         "Transactions that collect allowances' debts, by what became of them.",
                         "result", {"paid", "failed"}),
      revenue_dollars_total_(
          metrics.GetCounter("tollbox_payment_revenue_dollars_total", "Money that has arrived.")),
      loop_([this] { return Step(); }) {}

absl::Duration Redeemer::Step() {
  absl::Status status = FollowAll();
  int looks = 0;
  for (bool well = true; well && looks < kLooksPerStep; ++looks) {
    const absl::StatusOr<std::optional<Allowance>> due = redemptions_.TakeDue();
    if (due.ok() && !*due) break;
    const absl::Status reviewed = due.ok() ? Review(**due) : due.status();
    well = reviewed.ok();
    status.Update(reviewed);
  }
  if (status.ok()) return looks == kLooksPerStep ? absl::ZeroDuration() : kPause;
  log::Warning("redeeming is held up", {{"cause", status}});
  return absl::Seconds(1);
}

absl::Status Redeemer::Review(const Allowance& allowance) {
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  // One that no longer fits was granted for a payee or contracts that the config has since dropped.
  const Answer<erc7710::Grant> grant = erc7710::Grant::Read(allowance.context, manager_.terms());
  Sighting seen{.block = head.number, .time = head.time};
  if (grant) {
    ABSL_ASSIGN_OR_RETURN(seen, manager_.Look(*grant, head));
  }
  if (allowance.seen.redeemable && !seen.redeemable) {
    log::Info("an allowance can no longer be redeemed", {{"account_id", allowance.id}});
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<Lump> lump, redemptions_.Review(allowance, seen));
  return lump ? Send(allowance, *grant, *lump, head) : absl::OkStatus();
}

absl::Status Redeemer::Send(const Allowance& allowance, const erc7710::Grant& grant,
                            const Lump& lump, const Block& head) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Problem> obstacle, gas_.Obstacle(head));
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, gas_.MarketFees(head));
  if (obstacle || !fees) return absl::UnavailableError("we cannot pay for gas");
  const ContractCall call = manager_.Redeem(grant, lump.amount);
  const absl::StatusOr<int64_t> gas = node_.EstimateGas(call);
  if (absl::IsAborted(gas.status()) || gas.value_or(0) > kMostGas) {
    log::Warning("a wallet would not pay its debt", {{"account_id", allowance.id}});
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(gas.status());
  ABSL_ASSIGN_OR_RETURN(const int64_t mined_count,
                        node_.TransactionCount(gas_.address(), At::Latest()));

  OpenTransaction transaction;
  ABSL_ASSIGN_OR_RETURN(
      const bool begun,
      redemptions_.Begin(allowance, lump, head.number, [&](postgres::Transaction& sql) {
        transaction = transactions_.Add(sql, call, *gas + *gas / 3, *fees, mined_count);
        return transaction.id;
      }));
  return begun ? node_.Broadcast(transaction.signings.front().bytes) : absl::OkStatus();
}

absl::Status Redeemer::FollowAll() {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Redemption> sent, redemptions_.UnderWay());
  if (sent.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const int64_t mined_count,
                        node_.TransactionCount(gas_.address(), At::Latest()));
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  absl::Status status;
  for (const Redemption& redemption : sent) {
    if (redemption.nonce < mined_count) status.Update(Follow(redemption, head));
  }
  return status;
}

absl::Status Redeemer::Follow(const Redemption& redemption, const Block& head) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt, ReceiptOf(redemption));
  if (!receipt) {
    ABSL_ASSIGN_OR_RETURN(const bool displaced, WasDisplaced(redemption, head));
    return displaced ? Fail(redemption) : absl::OkStatus();
  }
  if (head.number - receipt->block + 1 < chain_.confirmations) return absl::OkStatus();
  if (!manager_.PaidIn(*receipt, WalletOf(redemption), redemption.amount)) return Fail(redemption);

  ABSL_ASSIGN_OR_RETURN(const bool news, redemptions_.RecordArrival(
                                             redemption, {receipt->transaction, receipt->block}));
  if (!news) return absl::OkStatus();
  redemptions_total_[Result::kPaid].Increment();
  revenue_dollars_total_.Increment(static_cast<double>(redemption.amount) / 1e6);
  log::Info("redeemed", {{"amount", redemption.amount}, {"reference", receipt->transaction}});
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Receipt>> Redeemer::ReceiptOf(const Redemption& redemption) const {
  for (const std::string& hash : redemption.hashes) {
    absl::StatusOr<std::optional<Receipt>> receipt = node_.GetReceipt(hash);
    if (!receipt.ok() || *receipt) return receipt;
  }
  return std::nullopt;
}

// Someone else has used the key, or the node lags. To guess wrong would charge the wallet twice, so
// it takes time, and the token's word that the wallet has sent us nothing since.
absl::StatusOr<bool> Redeemer::WasDisplaced(const Redemption& redemption, const Block& head) const {
  if (clock_() - redemption.sent_at < kReceiptPatience) return false;
  const erc7710::Terms& terms = manager_.terms();
  const json::Array topics = {evm::Hash("Transfer(address,address,uint256)").ToHex(),
                              evm::Word(WalletOf(redemption)).ToHex(),
                              evm::Word(terms.payee).ToHex()};
  ABSL_ASSIGN_OR_RETURN(const std::optional<Log> transfer,
                        node_.FindLog(terms.token, topics, redemption.sent_block + 1, head.number));
  if (!transfer) return true;
  return absl::UnavailableError("a redemption's nonce is mined, and it has no receipt");
}

absl::Status Redeemer::Fail(const Redemption& redemption) {
  ABSL_ASSIGN_OR_RETURN(const bool news, redemptions_.RecordFailure(redemption));
  if (!news) return absl::OkStatus();
  redemptions_total_[Result::kFailed].Increment();
  log::Warning("a redemption paid nothing", {{"wallet", redemption.wallet}});
  return absl::OkStatus();
}

}  // namespace tollbox::payment
