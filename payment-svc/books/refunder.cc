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
      refunds_(database, RefundRails(settings), clock),
      wallet_(CanSend(settings)
                  ? std::make_unique<RefundWallet>(*settings.chain, database, metrics, clock)
                  : nullptr),
      refunded_dollars_total_(metrics.GetCounter("tollbox_payment_refunded_dollars_total",
                                                 "Money that was ordered to be paid back.")),
      loop_([this] { return Step(); }) {}

absl::StatusOr<bool> Refunder::Begin(const std::string& job_id) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Refund> earlier, refunds_.Find(job_id));
  if (earlier) return false;
  ABSL_ASSIGN_OR_RETURN(Refund refund, refunds_.Draft(job_id));
  if (!refund.IsToCredit() && !refund.IsToCard()) {
    ABSL_ASSIGN_OR_RETURN(const int64_t outstanding, refunds_.Outstanding(refund.rail));
    ABSL_RETURN_IF_ERROR(wallet_->Authorize(refund, outstanding));
  }
  ABSL_ASSIGN_OR_RETURN(const bool stored, refunds_.Store(refund));
  if (stored) refunded_dollars_total_.Increment(static_cast<double>(refund.amount) / 1e6);
  loop_.Wake();
  return stored;
}

absl::Duration Refunder::Step() {
  const absl::StatusOr<std::vector<Refund>> unfinished = refunds_.Unfinished();
  absl::Status status = unfinished.status();
  const absl::Time deadline = absl::Now() + kLongestStep;
  for (const Refund& refund : unfinished.value_or(std::vector<Refund>())) {
    // One that its rail turns down must not hold up those behind it.
    if (absl::Now() < deadline) status.Update(Advance(refund));
  }
  if (!status.ok()) log::Warning("a refund is held up", {{"cause", status}});
  return status.ok() && !unfinished->empty() ? absl::Milliseconds(250) : absl::Seconds(2);
}

absl::Status Refunder::Advance(const Refund& refund) {
  if (!refund.reference.empty()) return AppendEntry(refund);
  if (refund.IsToCard()) return AdvanceOnStripe(refund);
  ABSL_ASSIGN_OR_RETURN(const std::optional<Arrived> arrived, wallet_->Carry(refund));
  return arrived ? refunds_.RecordArrival(refund, *arrived) : absl::OkStatus();
}

// It looks first, and so also finds a refund that was made in Stripe's dashboard.
absl::Status Refunder::AdvanceOnStripe(const Refund& refund) {
  const StripeSettings& stripe = *settings_.chain->stripe;
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<std::string> id,
      stripe_api::FindRefund(stripe, refund.credential, refund.amount / kUnitsPerCent));
  return id ? refunds_.RecordArrival(refund, {.reference = *id})
            : stripe_api::OrderRefund(stripe, refund.credential);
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
