#include "payment-svc/books/refunder.h"

#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include "common/telemetry/log.h"
#include "payment-svc/methods/stripe_api.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment {
namespace {

// So that a rail which hangs does not keep the service from stopping.
constexpr absl::Duration kLongestStep = absl::Seconds(5);
constexpr absl::Duration kBusyInterval = absl::Milliseconds(250);
constexpr absl::Duration kIdleInterval = absl::Seconds(2);
// The most that a refund which cannot be paid waits between tries.
constexpr absl::Duration kLongestWait = absl::Minutes(10);

bool CanSend(const Settings& settings) { return settings.chain && settings.chain->gas_key; }

std::vector<std::string> RefundRails(const Settings& settings) {
  std::vector<std::string> rails;
  if (CanSend(settings)) rails.push_back(settings.chain->Rail());
  if (settings.chain && settings.chain->stripe) rails.emplace_back(kStripeMethod);
  return rails;
}

}  // namespace

Refunder::Refunder(const Settings& settings, postgres::Database& database,
                   const rpc::Client& ledger, telemetry::Registry& metrics, const Clock& clock)
    : settings_(settings),
      ledger_(ledger),
      clock_(clock),
      refunds_(database, RefundRails(settings), metrics, clock),
      wallet_(CanSend(settings)
                  ? std::make_unique<RefundWallet>(*settings.chain, database, metrics, clock)
                  : nullptr),
      logging_([this] { return SweepAndLog(); }) {
  for (const std::string& rail : RefundRails(settings)) {
    paying_.emplace_back([this, rail] { return PayDue(rail); });
  }
}

absl::StatusOr<v1::RefundResponse> Refunder::Record(const v1::RefundRequest& request) {
  absl::StatusOr<v1::RefundResponse> response = refunds_.Record(request);
  Wake();
  return response;
}

absl::StatusOr<bool> Refunder::Order(const std::string& job_id) {
  ABSL_ASSIGN_OR_RETURN(const bool had_one, refunds_.Expedite(job_id));
  bool stored = false;
  if (!had_one) {
    ABSL_ASSIGN_OR_RETURN(Refund draft, refunds_.Draft(job_id));
    // The operator is there to be told, and may prefer to leave the job as it is.
    if (!draft.IsToAccount() && !draft.IsToCard() && !draft.paid_in.empty()) {
      ABSL_RETURN_IF_ERROR(Authorize(draft));
    }
    ABSL_ASSIGN_OR_RETURN(stored, refunds_.Order(job_id));
  }
  Wake();
  return stored;
}

void Refunder::Wake() {
  for (Periodic& loop : paying_) loop.Wake();
  logging_.Wake();
}

absl::Duration Refunder::PayDue(const std::string& rail) {
  const absl::StatusOr<std::vector<Refund>> due = refunds_.Due(rail);
  absl::Status status = due.status();
  const absl::Time deadline = absl::Now() + kLongestStep;
  for (const Refund& refund : due.value_or(std::vector<Refund>())) {
    if (absl::Now() > deadline) break;
    const absl::Status paid = Pay(refund);
    if (!paid.ok() && paid.message() != refund.obstacle) {
      log::Warning("a refund is owed", {{"job_id", refund.job_id}, {"cause", paid}});
    }
    const absl::Duration backoff =
        std::clamp((clock_() - refund.created_at) / 4, kBusyInterval, kLongestWait);
    status.Update(
        refunds_.Postpone(refund, paid.ok() ? absl::ZeroDuration() : backoff, paid.message()));
  }
  if (!status.ok()) log::Warning("cannot look at refunds", {{"cause", status}});
  if (!status.ok() || due->empty()) return kIdleInterval;
  logging_.Wake();
  return kBusyInterval;
}

absl::Status Refunder::Pay(Refund refund) {
  if (refund.IsToCard()) return PayOnStripe(refund);
  // If the redemption that carries its debt fails, the debt can be lowered after all.
  if (refund.paid_in.empty()) return refunds_.DeductFromDebt(refund).status();
  if (refund.credential.empty()) {
    ABSL_RETURN_IF_ERROR(Authorize(refund));
    ABSL_ASSIGN_OR_RETURN(refund, refunds_.RecordCredential(refund));
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<Arrived> arrived, wallet_->Carry(refund));
  return arrived ? refunds_.RecordArrival(refund, *arrived) : absl::OkStatus();
}

// It looks first, and so also finds a refund that was made in Stripe's dashboard.
absl::Status Refunder::PayOnStripe(const Refund& refund) {
  const StripeSettings& stripe = *settings_.chain->stripe;
  const int64_t cents = refund.amount / kUnitsPerCent;
  ABSL_ASSIGN_OR_RETURN(stripe_api::Refunds found, stripe_api::FindRefunds(stripe, refund.paid_in));
  if (const int64_t missing = cents - found.paid_cents - found.pending_cents; missing > 0) {
    ABSL_RETURN_IF_ERROR(stripe_api::OrderRefund(stripe, refund.paid_in, missing));
    ABSL_ASSIGN_OR_RETURN(found, stripe_api::FindRefunds(stripe, refund.paid_in));
  }
  if (found.paid_cents < cents) return absl::UnavailableError("Stripe has yet to pay it");
  return refunds_.RecordArrival(refund, {.reference = found.newest});
}

absl::Status Refunder::Authorize(Refund& refund) {
  ABSL_ASSIGN_OR_RETURN(const int64_t outstanding, refunds_.Outstanding(refund.rail));
  return wallet_->Authorize(refund, outstanding);
}

absl::Duration Refunder::SweepAndLog() {
  absl::Status status = refunds_.Sweep(std::bind_front(AskForReceiptTerms, std::cref(ledger_)));
  const absl::StatusOr<std::vector<Refund>> unlogged = refunds_.Unlogged();
  status.Update(unlogged.status());
  const absl::Time deadline = absl::Now() + kLongestStep;
  for (const Refund& refund : unlogged.value_or(std::vector<Refund>())) {
    if (absl::Now() < deadline) status.Update(AppendEntry(refund));
  }
  if (!status.ok()) log::Warning("refunds are held up", {{"cause", status}});
  return status.ok() && !unlogged->empty() ? kBusyInterval : kIdleInterval;
}

absl::Status Refunder::AppendEntry(const Refund& refund) {
  ledger::v1::AppendRefundRequest request;
  request.set_job_id(refund.job_id);
  request.set_amount(refund.amount);
  request.set_recipient(refund.recipient);
  request.set_reference(refund.reference);
  ABSL_ASSIGN_OR_RETURN(
      const auto appended,
      SyncWait(ledger_.Call<ledger::v1::AppendRefundResponse>(request, absl::Seconds(10))));
  log::Info("refunded", {{"job_id", refund.job_id}, {"reference", refund.reference}});
  return refunds_.RecordEntry(refund, appended.proof_hash());
}

}  // namespace tollbox::payment
