#include "payment-svc/settler/settler.h"

#include <absl/status/status_macros.h>

#include "common/telemetry/log.h"
#include "payment-svc/holds/reasons.h"
#include "payment-svc/methods/eip3009.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kShortestPause = absl::Milliseconds(2);
constexpr absl::Duration kLongestPause = absl::Milliseconds(250);
// A node may have lost a transaction, or never have had it.
constexpr absl::Duration kResendAfter = absl::Seconds(1);

}  // namespace

Settler::Settler(const ChainSettings& chain, const Node& node, const Token& token,
                 const GasWallet& gas, postgres::Database& database, Settlements& settlements,
                 Clock clock)
    : chain_(chain),
      node_(node),
      token_(token),
      gas_(gas),
      authorizations_(node, token),
      settlements_(settlements),
      transactions_(database, chain.Rail(), token.domain().chain_id, *chain.gas_key, clock),
      clock_(std::move(clock)),
      loop_([this] { return Step(); }) {}

absl::Duration Settler::Step() {
  const absl::StatusOr<bool> under_way = Round();
  if (!under_way.ok()) log::Warning("settling is held up", {{"cause", under_way.status()}});
  if (!under_way.value_or(false)) return kLongestPause;
  // Quick for a chain that mines at once, and gentle on one that does not.
  return std::clamp(clock_() - last_broadcast_, kShortestPause, kLongestPause);
}

absl::StatusOr<bool> Settler::Round() {
  ABSL_ASSIGN_OR_RETURN(const std::vector<OpenTransaction> open, transactions_.Open());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Payment> due,
                        settlements_.Due(kEip3009Method, chain_.Rail()));
  if (open.empty() && due.empty()) return false;
  ABSL_ASSIGN_OR_RETURN(const View view, Look());

  // One that fails must not hold up the others.
  absl::Status status;
  std::vector<OpenTransaction> stuck;
  for (const OpenTransaction& transaction : open) {
    if (transaction.nonce < view.mined_count) {
      status.Update(Conclude(transaction, view));
    } else if (clock_() - transaction.signings.front().time > kResendAfter) {
      stuck.push_back(transaction);
    }
  }
  for (const Payment& payment : due) {
    const absl::Status looked =
        payment.state == State::kQueued ? Submit(payment, view) : Review(payment, view);
    if (!looked.ok()) status.Update(settlements_.Record(payment, Undecided{}));
    status.Update(looked);
  }
  status.Update(Hasten(stuck, view));
  ABSL_RETURN_IF_ERROR(status);
  return true;
}

absl::StatusOr<Settler::View> Settler::Look() const {
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  View view;
  // Read first, so that the head is at least as new as the nonces that it counts.
  ABSL_ASSIGN_OR_RETURN(view.mined_count, node_.TransactionCount(gas_.address(), At::Latest()));
  ABSL_ASSIGN_OR_RETURN(view.head, node_.GetBlock(At::Latest()));
  ABSL_ASSIGN_OR_RETURN(view.market, gas_.MarketFees(view.head));
  view.confirmed = view.head;
  if (chain_.confirmations > 1) {
    const int64_t number = std::max<int64_t>(0, view.head.number - chain_.confirmations + 1);
    ABSL_ASSIGN_OR_RETURN(view.confirmed, node_.GetBlock(At::Number(number)));
  }
  return view;
}

absl::Status Settler::Submit(const Payment& payment, const View& view) {
  if (!view.market) return Review(payment, view);
  const ContractCall call = authorizations_.Transfer(
      gas_.address(), SignedAuthorization::Deserialize(payment.claim.credential));
  const absl::StatusOr<int64_t> gas = node_.EstimateGas(call);
  if (absl::IsAborted(gas.status())) {
    ABSL_ASSIGN_OR_RETURN(const Fate fate,
                          authorizations_.ExplainRefusal(payment, view.confirmed, clock_()));
    return settlements_.Record(payment, fate);
  }
  ABSL_RETURN_IF_ERROR(gas.status());
  // The margin covers a payee whose balance falls to zero meanwhile, which costs more to write.
  ABSL_ASSIGN_OR_RETURN(const std::optional<Signing> signing,
                        transactions_.Begin({payment.claim.id}, call, *gas + *gas / 3, *view.market,
                                            view.mined_count));
  if (signing) Broadcast(*signing);
  return absl::OkStatus();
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
    // The node lags, or someone else has used the key. Sending again is safe either way.
    const bool overdue = clock_() - transaction.signings.front().time > chain_.replace_after;
    return overdue ? transactions_.Close(transaction) : absl::OkStatus();
  }
  if (receipt->block > view.confirmed.number) return absl::OkStatus();

  ABSL_ASSIGN_OR_RETURN(const std::vector<Payment> payments, transactions_.PaymentsOf(transaction));
  for (const Payment& payment : payments) {
    const auto authorization =
        SignedAuthorization::Deserialize(payment.claim.credential).authorization;
    Fate fate = Arrived{receipt->transaction, receipt->block};
    if (!authorizations_.PaidIn(*receipt, authorization)) {
      ABSL_ASSIGN_OR_RETURN(fate,
                            authorizations_.ExplainRefusal(payment, view.confirmed, clock_()));
    }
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
  for (const OpenTransaction& transaction : stuck) {
    Signing newest = transaction.signings.front();
    const std::optional<Fees> raised =
        view.market ? newest.fees.Raised(*view.market, gas_.fee_ceiling()) : std::nullopt;
    if (raised && clock_() - newest.time > chain_.replace_after) {
      ABSL_ASSIGN_OR_RETURN(newest, transactions_.SignAgain(transaction, *raised));
      log::Info("raised a transaction's fee", {{"nonce", transaction.nonce}, {"wei", raised->max}});
    }
    // Most often the node answers that it has it already.
    node_.Broadcast(newest.bytes).IgnoreError();
  }
  return absl::OkStatus();
}

// A failure here says nothing: the node may have taken it all the same.
void Settler::Broadcast(const Signing& signing) {
  if (const absl::Status sent = node_.Broadcast(signing.bytes); !sent.ok()) {
    log::Warning("a broadcast is in doubt", {{"transaction", signing.hash}, {"cause", sent}});
  }
  last_broadcast_ = clock_();
}

}  // namespace tollbox::payment
