#include <absl/status/status_macros.h>
#include <absl/status/statusor.h>

#include "common/async/periodic.h"
#include "common/telemetry/log.h"
#include "payment-svc/rails/core/rail.h"
#include "payment-svc/rails/eip3009/authorizations.h"
#include "payment-svc/rails/eip3009/batching.h"
#include "payment-svc/rails/eip3009/eip3009.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kShortestPause = absl::Milliseconds(2);
constexpr absl::Duration kLongestPause = absl::Milliseconds(250);
// How long a round waits to see what it sent mined.
constexpr absl::Duration kMiningPatience = absl::Milliseconds(100);
// One payment that fails must not hold up the others, but several mean that the node is gone.
constexpr int kFailuresPerRound = 3;

const std::string& IdOf(const Payment& payment) { return payment.claim.id; }
int64_t PriceOf(const Payment& payment) { return payment.claim.terms.amount(); }

// Submits authorizations with our own gas key, and follows each until the chain has decided it.
// Payments that were queued during one round of its loop share a transaction in the next. All that
// it knows is in the database, so it can die at any point.
class Settler final : public Submitter {
 public:
  explicit Settler(const Backend& backend)
      : chain_(backend.chain),
        sender_(*chain_.sender()),
        gas_(sender_.gas()),
        rail_(chain_.settings().Name()),
        multicall_(chain_.node(), gas_.address(), chain_.settings().replace_after),
        screening_(chain_.node(), chain_.token(), multicall_, gas_),
        authorizations_(chain_.node(), chain_.token()),
        packer_(chain_.node(), chain_.token(), multicall_, screening_, gas_.address()),
        settlements_(backend.settlements),
        breakers_(backend.breakers),
        clock_(backend.clock),
        loop_([this] { return Step(); }) {}

  absl::Status CheckSetup() const override { return gas_.Balance().status(); }
  Task<Screening::Finding> Screen(const SignedAuthorization& payment) override {
    return screening_.Screen(payment);
  }
  absl::StatusOr<std::optional<Problem>> Obstacle(const Claim& claim, const Footprint& footprint,
                                                  const Block& head) const override {
    absl::StatusOr<std::optional<Problem>> obstacle = gas_.Obstacle(head);
    if (!obstacle.ok() || *obstacle) return obstacle;
    return gas_.Unprofitable(claim.terms.amount(), footprint, head);
  }
  void Wake() override { loop_.Wake(); }
  absl::Status Resubmit(const SignedAuthorization& payment) override {
    return sender_.SendUnlessPending(authorizations_.Transfer(gas_.address(), payment));
  }

 private:
  // A transaction that this round has sent.
  struct Sent {
    SentTransaction transaction;
    std::vector<Payment> payments;
  };

  absl::Duration Step() {
    const absl::StatusOr<absl::Duration> pause = Round();
    if (!pause.ok() || !sent_.empty()) none_in_transit_at_ = absl::InfinitePast();
    sent_.clear();
    if (pause.ok()) return *pause;
    if (absl::IsPermissionDenied(pause.status())) {
      breakers_.Trip(kEip3009Method, pause.status().message());
    }
    log::Warning("settling is held up", {{"cause", pause.status()}});
    return kLongestPause;
  }

  // Returns how long to pause.
  absl::StatusOr<absl::Duration> Round() {
    ABSL_ASSIGN_OR_RETURN(const std::vector<int64_t> in_transit, InTransit());
    absl::Status status = sender_.Follow(in_transit, std::bind_front(&Settler::Conclude, this));
    ABSL_ASSIGN_OR_RETURN(std::vector<Payment> due, settlements_.Due(kEip3009Method, rail_));
    const bool more_to_do = !in_transit.empty() || due.size() == Settlements::kMostDue;

    if (in_transit.empty() && due.size() == 1) {
      ABSL_ASSIGN_OR_RETURN(const bool sent, SubmitFresh(due.front()));
      if (sent) due.clear();
    }
    if (!due.empty()) status.Update(Attend(std::move(due)));
    ABSL_RETURN_IF_ERROR(status);
    ABSL_ASSIGN_OR_RETURN(const bool collected, Collect());
    if (collected && !more_to_do) return kLongestPause;
    // Quick for a chain that mines at once, and gentle on one that does not.
    return std::clamp(clock_() - last_sent_, kShortestPause, kLongestPause);
  }

  // The ids of the transactions that carry an undecided payment.
  // What other replicas have sent can wait for as long as it would if this loop were idle.
  absl::StatusOr<std::vector<int64_t>> InTransit() {
    if (clock_() - none_in_transit_at_ < kLongestPause) return std::vector<int64_t>();
    absl::StatusOr<std::vector<int64_t>> ids = settlements_.TransactionsInTransit(rail_);
    if (ids.ok() && ids->empty()) none_in_transit_at_ = clock_();
    return ids;
  }

  // Sends a payment whose job was so quick that its hold's view of the chain still stands. Returns
  // false for any other.
  absl::StatusOr<bool> SubmitFresh(const Payment& payment) {
    const std::optional<Block> head = screening_.JustPassedAt(payment.claim.credential);
    if (!head || !Packer::IsOrdinary(payment, clock_())) return false;
    ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, gas_.MarketFees(*head));
    if (!fees) return false;
    ABSL_RETURN_IF_ERROR(Send(packer_.BatchOf({payment}), *fees));
    return true;
  }

  // Sends or reviews each.
  absl::Status Attend(std::vector<Payment> due) {
    ABSL_RETURN_IF_ERROR(chain_.token().CheckIdentity());
    ABSL_ASSIGN_OR_RETURN(const Block head, chain_.node().GetBlock(At::Latest()));
    ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, gas_.MarketFees(head));
    absl::Status status = fees ? SubmitOrdinary(due, *fees) : absl::OkStatus();
    int failures = status.ok() ? 0 : 1;
    for (const Payment& payment : due) {
      const absl::Status step = fees && payment.state == State::kQueued
                                    ? Submit(payment, head, *fees)
                                    : Review(payment, head);
      if (step.ok()) continue;
      status.Update(step);
      status.Update(settlements_.Record(payment, Undecided{}));
      if (++failures == kFailuresPerRound) break;
    }
    return status;
  }

  // Sends the ordinary payments, in batches, and takes them out of `due`.
  absl::Status SubmitOrdinary(std::vector<Payment>& due, const Fees& fees) {
    std::vector<Payment> ordinary;
    std::ranges::copy_if(
        due, std::back_inserter(ordinary),
        [now = clock_()](const Payment& payment) { return Packer::IsOrdinary(payment, now); });
    const int64_t max_batch = chain_.settings().max_batch;
    bool together = ordinary.size() > 1 && max_batch > 1;
    if (together) {
      ABSL_ASSIGN_OR_RETURN(together, multicall_.IsDeployed());
    }
    for (const auto& group : ordinary | std::views::chunk(together ? max_batch : 1)) {
      ABSL_ASSIGN_OR_RETURN(SettlementBatch batch, packer_.Pack(group));
      if (batch.payments.empty()) continue;
      std::erase_if(due, [&](const Payment& payment) {
        return std::ranges::contains(batch.payments, payment.claim.id, IdOf);
      });
      ABSL_RETURN_IF_ERROR(Send(std::move(batch), fees));
    }
    return absl::OkStatus();
  }

  // Sends any payment by itself, or finds out why the token will not take it.
  absl::Status Submit(const Payment& payment, const Block& head, const Fees& fees) {
    const ContractCall call = authorizations_.Transfer(gas_.address(), SignedOf(payment));
    const absl::StatusOr<int64_t> gas = chain_.node().EstimateGas(call);
    if (absl::IsAborted(gas.status())) return RecordRefusal(payment, gas.status().message(), head);
    ABSL_RETURN_IF_ERROR(gas.status());
    // Its payer's code may take more gas than it was admitted for.
    ABSL_ASSIGN_OR_RETURN(const int64_t cost, gas_.CostOf({*gas, call.data.size()}, head));
    const int64_t bearable =
        PriceOf(payment) * std::max<int64_t>(100, 2 * chain_.settings().max_gas_percent) / 100;
    const bool too_dear = *gas > GasForTransfers(1) && cost > bearable;
    const bool passed_for_key = SignedOf(payment).IsSignedByKey(chain_.token().domain());
    if (*gas > kMostTransferGas || (too_dear && passed_for_key)) {
      return settlements_.Record(
          payment, Refused{.reason = std::string(reason::kGas), .payers_fault = true});
    }
    // A smart wallet was weighed by its own gas, so fees may have risen by no fault of its own.
    if (too_dear) return Review(payment, head);
    return Send({{payment}, call, WithMargin(*gas)}, fees);
  }

  absl::Status Send(SettlementBatch batch, const Fees& fees) {
    const auto record = [&](Sender::Store store) {
      return settlements_.MarkSent(batch.payments, store);
    };
    ABSL_ASSIGN_OR_RETURN(std::optional<SentTransaction> transaction,
                          sender_.Send(batch.call, batch.gas_limit, fees, record));
    if (!transaction) {
      // Another replica took some of them, and may have left the rest.
      loop_.Wake();
      return absl::OkStatus();
    }
    last_sent_ = clock_();
    sent_.push_back({*std::move(transaction), std::move(batch.payments)});
    return absl::OkStatus();
  }

  // On a chain that mines at once, sees this round's transactions through. Returns whether all are.
  absl::StatusOr<bool> Collect() {
    const absl::Time deadline = clock_() + kMiningPatience;
    for (Sent& sent : sent_) {
      const int64_t dearest = std::ranges::max(sent.payments | std::views::transform(PriceOf));
      if (chain_.settings().ConfirmationsFor(dearest) > 1) return false;
      ABSL_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt,
                            sender_.AwaitReceipt(sent.transaction, deadline));
      if (!receipt) return false;
      ABSL_ASSIGN_OR_RETURN(const std::vector<Payment> unpaid,
                            RecordPaid(*receipt, std::move(sent.payments)));
      if (!unpaid.empty()) return false;
    }
    sent_.clear();
    return true;
  }

  // The token takes an authorization once, so it is always safe to send a payment again.
  absl::Status Conclude(const Sender::Outcome& outcome) {
    const SentTransaction& transaction = outcome.transaction;
    ABSL_ASSIGN_OR_RETURN(std::vector<Payment> payments, settlements_.SentIn(transaction.id));
    if (outcome.kind != Sender::Outcome::kMined) {
      log::Warning(outcome.kind == Sender::Outcome::kDisplaced
                       ? "another sender took a nonce of the gas wallet"
                       : "a transaction of an earlier gas key is not mined",
                   {{"nonce", transaction.nonce}});
      return settlements_.QueueAgain(payments, transaction.id);
    }
    std::erase_if(payments, [&](const Payment& payment) {
      return !chain_.IsConfirmed(outcome.receipt, outcome.head, PriceOf(payment));
    });
    ABSL_ASSIGN_OR_RETURN(std::vector<Payment> unpaid,
                          RecordPaid(outcome.receipt, std::move(payments)));
    ABSL_RETURN_IF_ERROR(settlements_.QueueAgain(unpaid, transaction.id));
    // What failed in a batch may have failed by another's fault, and goes again at once, alone.
    // What failed alone is declined or put off, since each try burns gas.
    if (transaction.call.to == evm::multicall::Contract()) return absl::OkStatus();
    for (Payment& payment : unpaid) {
      payment.state = State::kQueued;
      ABSL_RETURN_IF_ERROR(RecordRefusal(payment, "", outcome.head));
    }
    return absl::OkStatus();
  }

  // Records the payments that the receipt shows, and gives the others.
  absl::StatusOr<std::vector<Payment>> RecordPaid(const Receipt& receipt,
                                                  std::vector<Payment> payments) {
    std::vector<Payment> paid;
    std::vector<Payment> unpaid;
    for (Payment& payment : payments) {
      const auto authorization = SignedOf(payment).authorization;
      (authorizations_.PaidIn(receipt, authorization) ? paid : unpaid)
          .push_back(std::move(payment));
    }
    ABSL_RETURN_IF_ERROR(settlements_.RecordArrivals(paid, {receipt.transaction, receipt.block}));
    if (!paid.empty()) breakers_.Reset(kEip3009Method);
    return unpaid;
  }

  // Records what the token says of a payment, whoever submitted it.
  absl::Status Review(const Payment& payment, const Block& head) {
    ABSL_ASSIGN_OR_RETURN(const Block confirmed, chain_.ConfirmedBlock(head, PriceOf(payment)));
    ABSL_ASSIGN_OR_RETURN(const Fate fate, authorizations_.FateAt(payment, confirmed));
    return settlements_.Record(payment, fate);
  }

  absl::Status RecordRefusal(const Payment& payment, std::string_view revert, const Block& head) {
    ABSL_ASSIGN_OR_RETURN(const Block confirmed, chain_.ConfirmedBlock(head, PriceOf(payment)));
    ABSL_ASSIGN_OR_RETURN(const Fate fate,
                          authorizations_.ExplainRefusal(payment, revert, confirmed, clock_()));
    return settlements_.Record(payment, fate);
  }

  const Chain& chain_;
  Sender& sender_;
  const GasWallet& gas_;
  const std::string rail_;
  const Multicall multicall_;
  Screening screening_;
  const Authorizations authorizations_;
  const Packer packer_;
  Settlements& settlements_;
  Breakers& breakers_;
  const Clock clock_;

  // Only the loop uses these.
  std::vector<Sent> sent_;
  // When the database last showed nothing in transit, if this loop has left nothing so since.
  absl::Time none_in_transit_at_ = absl::InfinitePast();
  absl::Time last_sent_ = absl::InfinitePast();
  Periodic loop_;
};

}  // namespace

std::unique_ptr<Submitter> NewSettler(const Backend& backend) {
  return std::make_unique<Settler>(backend);
}

}  // namespace tollbox::payment
