#include "payment-svc/books/refunds/refunder.h"

#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include "common/telemetry/log.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment {
namespace {

// So that a rail which hangs does not keep the service from stopping.
constexpr absl::Duration kLongestStep = absl::Seconds(5);
constexpr absl::Duration kBusyInterval = absl::Milliseconds(250);
constexpr absl::Duration kIdleInterval = absl::Seconds(2);
// The most that a refund which cannot be paid waits between tries.
constexpr absl::Duration kLongestWait = absl::Minutes(10);

Refunds::Units RefundUnits(const Rails& rails) {
  Refunds::Units units;
  for (const DirectRail* rail : rails.direct()) {
    if (rail->traits().refund_unit > 0) units[rail->traits().name] = rail->traits().refund_unit;
  }
  return units;
}

// A free job that nothing can repeat never reaches the books, or is pruned from them, so only its
// receipt tells it from a mistyped id.
absl::Status ExplainUnknownJob(const rpc::Client& ledger, const std::string& job_id) {
  ABSL_ASSIGN_OR_RETURN(const ReceiptTerms receipts, AskForReceiptTerms(ledger, {job_id}));
  const auto terms = receipts.find(job_id);
  if (terms != receipts.end() && terms->second["amount"].Text() == "0") {
    return NothingCharged(terms->second["protocol"].Text());
  }
  return absl::NotFoundError("the books have no job with that id, or have pruned it");
}

}  // namespace

Refunder::Refunder(const Rails& rails, postgres::Database& database, const rpc::Client& ledger,
                   telemetry::Registry& metrics, const Clock& clock)
    : rails_(rails),
      ledger_(ledger),
      clock_(clock),
      refunds_(database, RefundUnits(rails), metrics, clock),
      logging_([this] { return SweepAndLog(); }) {
  for (const std::string& rail : std::views::keys(RefundUnits(rails))) {
    paying_.emplace_back([this, rail] { return PayDue(rail); });
  }
}

absl::StatusOr<v1::RefundResponse> Refunder::Record(const v1::RefundRequest& request) {
  absl::StatusOr<v1::RefundResponse> response = refunds_.Record(request);
  Wake();
  return response;
}

absl::StatusOr<bool> Refunder::RecordForOperator(const std::string& job_id) {
  ABSL_ASSIGN_OR_RETURN(const bool had_one, refunds_.Expedite(job_id));
  bool stored = false;
  if (!had_one) {
    absl::StatusOr<Refund> draft = refunds_.Draft(job_id);
    if (absl::IsNotFound(draft.status())) return ExplainUnknownJob(ledger_, job_id);
    ABSL_RETURN_IF_ERROR(draft.status());
    // The operator is there to be told, and may prefer to leave the job as it is.
    if (!draft->IsToAccount() && !draft->paid_in.empty()) ABSL_RETURN_IF_ERROR(Prepare(*draft));
    ABSL_ASSIGN_OR_RETURN(stored, refunds_.RecordForOperator(job_id));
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
  // If the redemption that carries its debt fails, the debt can be lowered after all.
  if (refund.paid_in.empty()) return refunds_.DeductFromDebt(refund).status();
  if (refund.credential.empty()) {
    ABSL_RETURN_IF_ERROR(Prepare(refund));
    ABSL_ASSIGN_OR_RETURN(refund, refunds_.RecordCredential(refund));
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<Arrived> arrived,
                        rails_.Named(refund.rail)->PayRefund(refund));
  return arrived ? refunds_.RecordArrival(refund, *arrived) : absl::OkStatus();
}

absl::Status Refunder::Prepare(Refund& refund) {
  ABSL_ASSIGN_OR_RETURN(const int64_t outstanding, refunds_.Outstanding(refund.rail));
  return rails_.Named(refund.rail)->PrepareRefund(refund, outstanding);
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
