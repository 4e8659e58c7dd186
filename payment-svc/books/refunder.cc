#include "payment-svc/books/refunder.h"

#include <absl/status/status_macros.h>

#include "common/telemetry/log.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment {
namespace {

bool CanSend(const Settings& settings) { return settings.chain && settings.chain->gas_key; }

}  // namespace

Refunder::Refunder(const Settings& settings, postgres::Database& database,
                   const rpc::Client& ledger, telemetry::Registry& metrics, const Clock& clock)
    : ledger_(ledger),
      refunds_(database, CanSend(settings) ? settings.chain->Rail() : "", clock),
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
  if (refund.IsOnChain()) {
    ABSL_ASSIGN_OR_RETURN(const int64_t outstanding, refunds_.Outstanding());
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
  for (const Refund& refund : unfinished.value_or(std::vector<Refund>())) {
    const absl::Status advanced = Advance(refund);
    status.Update(advanced);
    if (absl::IsUnavailable(advanced)) break;
  }
  if (!status.ok()) log::Warning("a refund is held up", {{"cause", status}});
  return status.ok() && !unfinished->empty() ? absl::Milliseconds(250) : absl::Seconds(2);
}

absl::Status Refunder::Advance(const Refund& refund) {
  if (!refund.reference.empty()) return AppendEntry(refund);
  if (!wallet_) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::optional<Arrived> arrived, wallet_->Carry(refund));
  return arrived ? refunds_.RecordArrival(refund, *arrived) : absl::OkStatus();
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
