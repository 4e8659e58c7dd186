#include "iam-svc/decisions/admission.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "iam-svc/rows.h"

namespace tollbox::iam {
namespace {

absl::StatusOr<Decision> CheckLimits(const Admission& admission, const Reservation& reservation,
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

Tally LockAll(postgres::Transaction& transaction, std::span<const Admission* const> admissions,
              absl::Time now) {
  std::vector<std::string> job_ids, keys;
  for (const Admission* admission : admissions) {
    job_ids.emplace_back(admission->attempt.job_id);
    for (const Count& count : admission->counts) keys.push_back(count.KeyAt(now));
  }
  Tally tally(transaction, job_ids, now);
  tally.LockCounters(keys);
  return tally;
}

absl::StatusOr<Decision> Admit(const Admission& admission, postgres::Transaction& transaction,
                               Tally& tally) {
  Reservation reservation(tally, admission.attempt);
  ABSL_ASSIGN_OR_RETURN(Decision decision, CheckLimits(admission, reservation, tally.now()));
  if (IsAllowed(decision) && admission.petition) {
    decision = ClaimApproval(admission, transaction, tally.now());
  }
  if (IsAllowed(decision)) reservation.Take(admission.counts);
  return decision;
}

}  // namespace

std::vector<absl::StatusOr<Decision>> Admission::Commit(
    postgres::Transaction& transaction, std::span<const Admission* const> admissions,
    absl::Time now) {
  Tally tally = LockAll(transaction, admissions, now);
  std::vector<absl::StatusOr<Decision>> decisions;
  for (const Admission* admission : admissions) {
    decisions.push_back(Admit(*admission, transaction, tally));
  }
  tally.Write();
  return decisions;
}

absl::StatusOr<Decision> Admission::Preview(postgres::Transaction& transaction,
                                            absl::Time now) const {
  Tally tally = LockAll(transaction, std::array{this}, now);
  return CheckLimits(*this, Reservation(tally, attempt), now);
}

bool CancelAdmission(postgres::Transaction& transaction, Attempt attempt, absl::Time now) {
  Tally tally(transaction, {std::string(attempt.job_id)}, now);
  const bool was_held = Reservation(tally, attempt).GiveBack();
  tally.Write();
  if (was_held) approvals::GiveBack(transaction, attempt.job_id);
  return was_held;
}

}  // namespace tollbox::iam
