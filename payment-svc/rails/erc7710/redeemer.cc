#include "payment-svc/rails/erc7710/redeemer.h"

#include <absl/status/status_macros.h>

#include "common/telemetry/log.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(250);
constexpr int kLooksPerStep = 16;
// A wallet's own code runs on our gas. An honest first redemption takes about 250,000.
constexpr int64_t kMostGas = 1'000'000;
// In multiples of replace_after: how long a node's receipts and logs may both trail its nonces.
constexpr int kLogPatience = 60;

}  // namespace

Redeemer::Redeemer(const erc7710::Manager& manager, Redemptions& redemptions,
                   const Backend& backend)
    : chain_(backend.chain),
      node_(chain_.node()),
      sender_(*chain_.sender()),
      manager_(manager),
      redemptions_(redemptions),
      clock_(backend.clock),
      redemptions_total_(backend.metrics, "tollbox_payment_redemptions_total",
                         "Transactions that collect allowances' debts, by what became of them.",
                         "result", {"paid", "failed"}),
      revenue_dollars_total_(backend.metrics.GetCounter("tollbox_payment_revenue_dollars_total",
                                                        "Money that has arrived.")),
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
  Observation seen{.block = head.number, .time = head.time};
  if (grant) {
    ABSL_ASSIGN_OR_RETURN(seen, manager_.Look(*grant, head));
  }
  if (allowance.seen.redeemable && !seen.redeemable) {
    log::Info("an allowance can no longer be redeemed", {{"account_id", allowance.id}});
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<RedemptionBatch> batch,
                        redemptions_.Review(allowance, seen));
  return batch ? Send(allowance, *grant, *batch, head) : absl::OkStatus();
}

absl::Status Redeemer::Send(const Allowance& allowance, const erc7710::Grant& grant,
                            const RedemptionBatch& batch, const Block& head) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Problem> obstacle, sender_.gas().Obstacle(head));
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, sender_.gas().MarketFees(head));
  if (obstacle || !fees) return absl::UnavailableError("we cannot pay for gas");
  const ContractCall call = manager_.Redeem(grant, batch.amount);
  const absl::StatusOr<int64_t> gas = node_.EstimateGas(call);
  if (absl::IsAborted(gas.status()) || gas.value_or(0) > kMostGas) {
    log::Warning("a wallet would not pay its debt", {{"account_id", allowance.id}});
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(gas.status());
  const auto record = [&](Sender::Store store) {
    return redemptions_.Begin(allowance, batch, head.number, store);
  };
  return sender_.Send(call, WithMargin(*gas), *fees, record).status();
}

absl::Status Redeemer::FollowAll() {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Redemption> sent, redemptions_.UnderWay());
  const bool with_stranded = clock_() >= next_look_at_stranded_;
  if (with_stranded) next_look_at_stranded_ = clock_() + chain_.settings().replace_after;
  std::vector<int64_t> ids;
  for (const Redemption& redemption : sent) {
    if (with_stranded || !redemption.stranded) ids.push_back(redemption.transaction_id);
  }
  return sender_.Follow(ids, [&](const Sender::Outcome& outcome) {
    return Conclude(*std::ranges::find(sent, outcome.transaction.id, &Redemption::transaction_id),
                    outcome);
  });
}

absl::Status Redeemer::Conclude(const Redemption& redemption, const Sender::Outcome& outcome) {
  const auto& [kind, transaction, receipt, head] = outcome;
  if (kind == Sender::Outcome::kStranded) {
    if (redemption.stranded) return absl::OkStatus();
    log::Warning(
        "a redemption of an earlier gas key is not mined: send that address some ether, or "
        "use that nonce",
        {{"address", transaction.call.from.ToString()}, {"nonce", transaction.nonce}});
    return redemptions_.RecordStranded(redemption);
  }
  if (kind == Sender::Outcome::kDisplaced) {
    ABSL_ASSIGN_OR_RETURN(const bool certain, PaidNothing(redemption, outcome));
    return certain ? Fail(redemption) : absl::OkStatus();
  }
  if (!chain_.IsConfirmed(receipt, head, redemption.amount)) return absl::OkStatus();
  if (!erc7710::RedeemedIn(receipt, chain_.token(), transaction.call.data, redemption.wallet,
                           redemption.amount)) {
    return Fail(redemption);
  }

  ABSL_ASSIGN_OR_RETURN(const bool news, redemptions_.RecordArrival(
                                             redemption, {receipt.transaction, receipt.block}));
  if (!news) return absl::OkStatus();
  redemptions_total_[Result::kPaid].Increment();
  revenue_dollars_total_.Increment(static_cast<double>(redemption.amount) / 1e6);
  log::Info("redeemed", {{"amount", redemption.amount}, {"reference", receipt.transaction}});
  return absl::OkStatus();
}

// To guess wrong would charge the wallet twice, so it takes more time, and the token's word that
// none of the wallet's transfers since then was made by this transaction.
absl::StatusOr<bool> Redeemer::PaidNothing(const Redemption& redemption,
                                           const Sender::Outcome& outcome) const {
  if (clock_() - redemption.sent_at < kLogPatience * chain_.settings().replace_after) return false;
  // A node that lags would have no logs to show.
  ABSL_ASSIGN_OR_RETURN(
      const int64_t used,
      node_.TransactionCount(outcome.transaction.call.from, At::Number(outcome.head.number)));
  if (used <= outcome.transaction.nonce) return false;
  const json::Array topics = {Token::TransferTopic().ToHex(),
                              evm::Word(evm::Address::Parse(redemption.wallet).value()).ToHex()};
  for (int64_t block = redemption.sent_block + 1; block <= outcome.head.number;) {
    ABSL_ASSIGN_OR_RETURN(const LogWindow window, node_.ReadLogs(manager_.terms().token, topics,
                                                                 block, outcome.head.number));
    for (const Log& transfer : window.logs) {
      if (std::ranges::contains(outcome.transaction.signings, transfer.transaction,
                                &Signing::hash)) {
        return absl::UnavailableError("a redemption is mined, and the node has no receipt for it");
      }
    }
    block = window.last_block + 1;
  }
  return true;
}

absl::Status Redeemer::Fail(const Redemption& redemption) {
  ABSL_ASSIGN_OR_RETURN(const bool news, redemptions_.RecordFailure(redemption));
  if (!news) return absl::OkStatus();
  redemptions_total_[Result::kFailed].Increment();
  log::Warning("a redemption paid nothing", {{"wallet", redemption.wallet}});
  return absl::OkStatus();
}

}  // namespace tollbox::payment
