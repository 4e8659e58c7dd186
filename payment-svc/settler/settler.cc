#include "payment-svc/settler/settler.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/strings/match.h>
#include <absl/time/clock.h>

#include "common/telemetry/log.h"
#include "payment-svc/methods/eip3009.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kShortestPause = absl::Milliseconds(2);
constexpr absl::Duration kLongestPause = absl::Milliseconds(250);
// How long a round waits to see what it sent mined, and its first pause while it does.
constexpr absl::Duration kMiningPatience = absl::Milliseconds(100);
constexpr absl::Duration kFirstMiningPause = absl::Microseconds(250);
// A node may have lost a transaction, or never have had it.
constexpr absl::Duration kResendAfter = absl::Seconds(1);
// Only someone else who has the key can make our count of its nonces wrong.
constexpr absl::Duration kCountLife = absl::Seconds(1);
// One step that fails must not hold up the others, but several mean that the node is gone.
constexpr int kFailuresPerRound = 3;
// In multiples of replace_after: how long a receipt may trail its nonce.
constexpr int kReceiptPatience = 6;

const std::string& IdOf(const Payment& payment) { return payment.claim.id; }

}  // namespace

Settler::Settler(const ChainSettings& chain, const Node& node, const Token& token,
                 const Multicall& multicall, const Screening& screening, const GasWallet& gas,
                 const Backend& backend)
    : chain_(chain),
      node_(node),
      token_(token),
      multicall_(multicall),
      screening_(screening),
      gas_(gas),
      authorizations_(node, token),
      packer_(node, token, multicall, screening, gas.address()),
      settlements_(backend.settlements),
      transactions_(backend.database, chain.Rail(), token.domain().chain_id, *chain.gas_key,
                    backend.clock),
      clock_(backend.clock),
      loop_([this] { return Step(); }) {}

absl::Duration Settler::Step() {
  if (const absl::Status patrolled = Patrol(); !patrolled.ok()) {
    log::Warning("cannot look at the gas wallet", {{"cause", patrolled}});
  }
  const absl::StatusOr<absl::Duration> pause = Round();
  if (!flights_.empty()) none_open_at_ = absl::InfinitePast();
  flights_.clear();
  if (pause.ok()) return *pause;
  none_open_at_ = absl::InfinitePast();
  log::Warning("settling is held up", {{"cause", pause.status()}});
  return kLongestPause;
}

absl::Status Settler::Patrol() {
  if (clock_() < next_patrol_) return absl::OkStatus();
  const absl::Cleanup rest = [this] { next_patrol_ = clock_() + chain_.replace_after; };
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_RETURN_IF_ERROR(gas_.Balance().status());
  ABSL_ASSIGN_OR_RETURN(const int64_t mined_count, CountMined());
  return transactions_.ReopenFrom(mined_count);
}

absl::StatusOr<absl::Duration> Settler::Round() {
  ABSL_ASSIGN_OR_RETURN(const std::vector<OpenTransaction> open, StillOpen());
  ABSL_ASSIGN_OR_RETURN(std::vector<Payment> due, settlements_.Due(kEip3009Method, chain_.Rail()));
  if (open.empty()) receipt_missed_.clear();
  if (open.empty() && due.empty()) return kLongestPause;
  const bool more_to_do = !open.empty() || due.size() == Settlements::kMostDue;

  bool sent = false;
  if (open.empty() && due.size() == 1) {
    ABSL_ASSIGN_OR_RETURN(sent, SubmitFresh(due.front()));
  }
  if (!sent) ABSL_RETURN_IF_ERROR(Attend(open, std::move(due)));
  ABSL_ASSIGN_OR_RETURN(const bool collected, Collect());
  if (collected && !more_to_do) return kLongestPause;
  // Quick for a chain that mines at once, and gentle on one that does not.
  return std::clamp(clock_() - last_broadcast_, kShortestPause, kLongestPause);
}

// What others have sent with the key can wait for as long as it would if this loop were idle.
absl::StatusOr<std::vector<OpenTransaction>> Settler::StillOpen() {
  if (clock_() - none_open_at_ < kLongestPause) return std::vector<OpenTransaction>();
  absl::StatusOr<std::vector<OpenTransaction>> open = transactions_.Open();
  if (open.ok() && open->empty()) none_open_at_ = clock_();
  return open;
}

absl::Status Settler::Attend(const std::vector<OpenTransaction>& open, std::vector<Payment> due) {
  ABSL_ASSIGN_OR_RETURN(const View view, Look(!open.empty()));

  absl::Status status;
  int failures = 0;
  const auto note = [&](const absl::Status& step) {
    if (!step.ok()) ++failures;
    status.Update(step);
  };
  std::vector<OpenTransaction> stuck;
  for (const OpenTransaction& transaction : open) {
    if (failures == kFailuresPerRound) return status;
    if (transaction.nonce < view.mined_count) {
      note(Conclude(transaction, view));
    } else if (clock_() - transaction.signings.front().time > kResendAfter) {
      stuck.push_back(transaction);
    }
  }
  note(Hasten(stuck, view));
  note(SubmitOrdinary(due, view));
  for (const Payment& payment : due) {
    if (failures >= kFailuresPerRound) return status;
    const absl::Status looked =
        payment.state == State::kQueued ? Submit(payment, view) : Review(payment, view);
    if (!looked.ok()) status.Update(settlements_.Record(payment, Undecided{}));
    note(looked);
  }
  return status;
}

absl::StatusOr<Settler::View> Settler::Look(bool any_open) {
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  View view;
  // Read first, so that the head is at least as new as the nonces that it counts.
  ABSL_ASSIGN_OR_RETURN(view.mined_count, any_open ? CountMined() : RecentCount());
  ABSL_ASSIGN_OR_RETURN(view.head, node_.GetBlock(At::Latest()));
  ABSL_ASSIGN_OR_RETURN(view.market, gas_.MarketFees(view.head));
  view.confirmed = view.head;
  if (chain_.confirmations > 1) {
    const int64_t number = std::max<int64_t>(0, view.head.number - chain_.confirmations + 1);
    ABSL_ASSIGN_OR_RETURN(view.confirmed, node_.GetBlock(At::Number(number)));
  }
  return view;
}

absl::StatusOr<int64_t> Settler::CountMined() {
  ABSL_ASSIGN_OR_RETURN(mined_count_, node_.TransactionCount(gas_.address(), At::Latest()));
  mined_count_read_ = clock_();
  return mined_count_;
}

absl::StatusOr<int64_t> Settler::RecentCount() {
  return clock_() - mined_count_read_ < kCountLife ? mined_count_ : CountMined();
}

absl::StatusOr<bool> Settler::SubmitFresh(const Payment& payment) {
  const std::optional<Block> head = screening_.JustPassedAt(payment.claim.credential);
  if (!head || !Packer::IsOrdinary(payment, clock_())) return false;
  View view{.head = *head};
  ABSL_ASSIGN_OR_RETURN(view.market, gas_.MarketFees(*head));
  if (!view.market) return false;
  ABSL_ASSIGN_OR_RETURN(view.mined_count, RecentCount());
  ABSL_RETURN_IF_ERROR(Send(packer_.LoadOf({payment}), view));
  return true;
}

absl::Status Settler::SubmitOrdinary(std::vector<Payment>& due, const View& view) {
  if (!view.market) return absl::OkStatus();
  std::vector<Payment> ordinary;
  std::ranges::copy_if(due, std::back_inserter(ordinary), [now = clock_()](const Payment& payment) {
    return Packer::IsOrdinary(payment, now);
  });
  bool together = ordinary.size() > 1 && chain_.max_batch > 1;
  if (together) {
    ABSL_ASSIGN_OR_RETURN(together, multicall_.IsDeployed());
  }
  for (const auto& batch : ordinary | std::views::chunk(together ? chain_.max_batch : 1)) {
    ABSL_ASSIGN_OR_RETURN(Load load, packer_.Pack(batch));
    if (load.payments.empty()) continue;
    std::erase_if(due, [&](const Payment& payment) {
      return std::ranges::contains(load.payments, payment.claim.id, IdOf);
    });
    ABSL_RETURN_IF_ERROR(Send(std::move(load), view));
  }
  return absl::OkStatus();
}

absl::Status Settler::Submit(const Payment& payment, const View& view) {
  if (!view.market) return Review(payment, view);
  const ContractCall call = authorizations_.Transfer(
      gas_.address(), SignedAuthorization::Deserialize(payment.claim.credential));
  const absl::StatusOr<int64_t> gas = node_.EstimateGas(call);
  if (absl::IsAborted(gas.status())) {
    // It may have paid us, though the next node that we ask does not know that yet.
    if (absl::StrContains(gas.status().message(), "authorization is used")) {
      return Review(payment, view);
    }
    ABSL_ASSIGN_OR_RETURN(const Fate fate,
                          authorizations_.ExplainRefusal(payment, view.confirmed, clock_()));
    return settlements_.Record(payment, fate);
  }
  ABSL_RETURN_IF_ERROR(gas.status());
  if (*gas > kMostTransferGas) {
    return settlements_.Record(
        payment, Refused{.reason = std::string(reason::kRejected), .payers_fault = true});
  }
  return Send({{payment}, call, WithMargin(*gas)}, view);
}

absl::Status Settler::Send(Load load, const View& view) {
  const std::vector ids(std::from_range, load.payments | std::views::transform(IdOf));
  ABSL_ASSIGN_OR_RETURN(
      std::optional<OpenTransaction> begun,
      transactions_.Begin(ids, load.call, load.gas_limit, *view.market, view.mined_count));
  if (!begun) {
    // Another replica took some of them, and may have left the rest.
    loop_.Wake();
    return absl::OkStatus();
  }
  // A failure says nothing: the node may have taken it all the same.
  const absl::Status sent = node_.Broadcast(begun->signings.front().bytes);
  last_broadcast_ = clock_();
  flights_.push_back({*std::move(begun), std::move(load.payments)});
  return sent;
}

absl::StatusOr<bool> Settler::Collect() {
  if (chain_.confirmations > 1) return flights_.empty();
  const absl::Time deadline = clock_() + kMiningPatience;
  for (Flight& flight : flights_) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt,
                          AwaitReceipt(flight.transaction, deadline));
    if (!receipt) return false;
    ABSL_ASSIGN_OR_RETURN(const std::vector<Payment> unpaid,
                          RecordPaid(*receipt, std::move(flight.payments)));
    if (!unpaid.empty()) return false;
    ABSL_RETURN_IF_ERROR(transactions_.Close(flight.transaction));
  }
  flights_.clear();
  return true;
}

absl::StatusOr<std::optional<Receipt>> Settler::AwaitReceipt(const OpenTransaction& transaction,
                                                             absl::Time deadline) {
  for (absl::Duration pause = kFirstMiningPause;; pause *= 2) {
    // Some nodes give a receipt before its block is sealed, so the nonce is asked first.
    ABSL_ASSIGN_OR_RETURN(const int64_t mined_count, CountMined());
    if (transaction.nonce < mined_count) {
      absl::StatusOr<std::optional<Receipt>> receipt =
          node_.GetReceipt(transaction.signings.front().hash);
      if (!receipt.ok() || *receipt) return receipt;
    }
    if (clock_() + pause > deadline) return std::nullopt;
    absl::SleepFor(pause);
  }
}

absl::StatusOr<std::vector<Payment>> Settler::RecordPaid(const Receipt& receipt,
                                                         std::vector<Payment> payments) {
  std::vector<Payment> paid;
  std::vector<Payment> unpaid;
  for (Payment& payment : payments) {
    const auto authorization =
        SignedAuthorization::Deserialize(payment.claim.credential).authorization;
    (authorizations_.PaidIn(receipt, authorization) ? paid : unpaid).push_back(std::move(payment));
  }
  ABSL_RETURN_IF_ERROR(settlements_.RecordArrivals(paid, {receipt.transaction, receipt.block}));
  return unpaid;
}

absl::Status Settler::Review(const Payment& payment, const View& view) {
  ABSL_ASSIGN_OR_RETURN(const Fate fate, authorizations_.FateAt(payment, view.confirmed));
  return settlements_.Record(payment, fate);
}

absl::Status Settler::Conclude(const OpenTransaction& transaction, const View& view) {
  std::optional<Receipt> receipt;
  for (const Signing& signing : transaction.signings) {
    if (receipt) break;
    ABSL_ASSIGN_OR_RETURN(receipt, node_.GetReceipt(signing.hash));
  }
  if (!receipt) {
    // The node lags, or someone else has used the key. Only time tells which.
    const absl::Time since = receipt_missed_.try_emplace(transaction.id, clock_()).first->second;
    if (clock_() - since < kReceiptPatience * chain_.replace_after) return absl::OkStatus();
    log::Warning("another sender took a nonce of the gas wallet", {{"nonce", transaction.nonce}});
    return transactions_.Close(transaction);
  }
  if (receipt->block > view.confirmed.number) return absl::OkStatus();

  ABSL_ASSIGN_OR_RETURN(std::vector<Payment> payments, transactions_.PaymentsOf(transaction));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Payment> unpaid,
                        RecordPaid(*receipt, std::move(payments)));
  // What failed in a batch may have failed by another's fault. It is queued again, to go alone.
  if (transaction.call.to == evm::multicall::Contract()) return transactions_.Close(transaction);
  for (const Payment& payment : unpaid) {
    ABSL_ASSIGN_OR_RETURN(const Fate fate,
                          authorizations_.ExplainRefusal(payment, view.confirmed, clock_()));
    ABSL_RETURN_IF_ERROR(settlements_.Record(payment, fate));
  }
  return transactions_.Close(transaction);
}

absl::Status Settler::Hasten(const std::vector<OpenTransaction>& stuck, const View& view) {
  if (stuck.empty() || clock_() - last_hastened_ < kResendAfter) return absl::OkStatus();
  last_hastened_ = clock_();
  if (stuck.front().nonce > view.mined_count) {
    ABSL_RETURN_IF_ERROR(transactions_.ReopenFrom(view.mined_count));
  }
  if (IsOverdue(stuck.front()) && clock_() - last_moved_on_ > chain_.replace_after) {
    last_moved_on_ = clock_();
    node_.PreferNext();
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t known_count,
                        node_.TransactionCount(gas_.address(), At::Pending()));
  for (const OpenTransaction& transaction : stuck) {
    if (transaction.nonce < known_count && !IsOverdue(transaction)) continue;
    ABSL_ASSIGN_OR_RETURN(const Signing signing, BestOffer(transaction, view));
    // No later nonce can be mined before this one.
    ABSL_RETURN_IF_ERROR(node_.Broadcast(signing.bytes));
  }
  return absl::OkStatus();
}

bool Settler::IsOverdue(const OpenTransaction& transaction) const {
  return clock_() - transaction.signings.front().time > chain_.replace_after;
}

absl::StatusOr<Signing> Settler::BestOffer(const OpenTransaction& transaction, const View& view) {
  const Signing& newest = transaction.signings.front();
  if (!view.market || !IsOverdue(transaction)) return newest;
  const std::optional<Fees> raised = newest.fees.Raised(*view.market, gas_.fee_ceiling());
  if (!raised) return newest;
  log::Info("raising a transaction's fee", {{"nonce", transaction.nonce}, {"wei", raised->max}});
  return transactions_.SignAgain(transaction, *raised);
}

}  // namespace tollbox::payment
