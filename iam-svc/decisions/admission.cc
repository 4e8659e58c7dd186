#include "iam-svc/decisions/admission.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "iam-svc/rows.h"

namespace tollbox::iam {
namespace {

absl::StatusOr<Decision> CheckLimits(const Admission& admission, Reservation& reservation,
                                     absl::Time now) {
  if (reservation.IsCancelled()) {
    return absl::AbortedError("this attempt at the job was cancelled; start another");
  }
  Decision decision{Allowed(), admission.grounds};
  if (const Count* full = reservation.FindFull(admission.counts)) {
    const policy::Limit& limit = full->limit;
    const absl::Duration wait = absl::Ceil(limit.WindowEnd(now) - now, absl::Seconds(1));
    decision.grounds.set_rule(limit.place);
    decision.verdict = Limited{absl::StrCat("the limit of ", limit.ToString(), " (", limit.place,
                                            ") is used up; try again in ", wait,
                                            limit.message.empty() ? "" : ". ", limit.message),
                               wait};
  }
  return decision;
}

Decision ClaimApproval(const Admission& admission, postgres::Transaction& transaction,
                       absl::Time now) {
  approvals::Petition petition = *admission.petition;
  *petition.request.mutable_create_time() = ToTimestamp(now);
  const std::optional<v1::Approval> approval = approvals::Claim(
      transaction, petition, admission.attempt.job_id, now, admission.approval_ttl);
  Decision decision{Allowed(), admission.grounds};
  if (!approval) {
    decision.verdict = Limited{"too many requests are waiting for approval; wait for a decision",
                               absl::Minutes(1)};
  } else if (approval->state() == v1::APPROVAL_STATE_USED) {
    decision.grounds.set_approved(true);
  } else if (approval->state() == v1::APPROVAL_STATE_DENIED) {
    decision.verdict = Denied{absl::StrCat("an operator denied this request",
                                           approval->note().empty() ? "" : ": ", approval->note()),
                              approval->id()};
  } else {
    decision.verdict = AwaitingApproval{admission.reason, *approval};
  }
  return decision;
}

bool IsAllowed(const Decision& decision) {
  return std::holds_alternative<Allowed>(decision.verdict);
}

}  // namespace

absl::StatusOr<Decision> Admission::Commit(postgres::Transaction& transaction,
                                           absl::Time now) const {
  Reservation reservation(transaction, attempt, now);
  ABSL_ASSIGN_OR_RETURN(Decision decision, CheckLimits(*this, reservation, now));
  if (IsAllowed(decision) && petition) decision = ClaimApproval(*this, transaction, now);
  if (IsAllowed(decision)) reservation.Take(counts);
  return decision;
}

absl::StatusOr<Decision> Admission::Preview(postgres::Transaction& transaction,
                                            absl::Time now) const {
  Reservation reservation(transaction, attempt, now);
  return CheckLimits(*this, reservation, now);
}

bool CancelAdmission(postgres::Transaction& transaction, Attempt attempt, absl::Time now) {
  if (!Reservation(transaction, attempt, now).GiveBack()) return false;
  approvals::GiveBack(transaction, attempt.job_id);
  return true;
}

}  // namespace tollbox::iam
