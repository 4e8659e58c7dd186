#include "iam-svc/decisions/decision.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "iam-svc/store/rows.h"

namespace tollbox::iam {
namespace {

absl::StatusOr<Decision> CheckLimits(const PendingDecision& pending, const Reservation& reservation,
                                     absl::Time now) {
  if (reservation.IsCancelled()) {
    return absl::AbortedError("this attempt at the job was cancelled; start another");
  }
  Decision decision{Allowed(), pending.grounds};
  if (const Count* full = reservation.FindFull(pending.counts)) {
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

Decision SpendApproval(const PendingDecision& pending, postgres::Transaction& transaction,
                       absl::Time now) {
  approvals::BoundRequest bound = *pending.to_approve;
  *bound.request.mutable_create_time() = ToTimestamp(now);
  const std::optional<v1::Approval> approval =
      approvals::Spend(transaction, bound, pending.attempt.job_id, now, pending.approval_ttl);
  Decision decision{Allowed(), pending.grounds};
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
    decision.verdict = AwaitingApproval{pending.reason, *approval};
  }
  return decision;
}

bool IsAllowed(const Decision& decision) {
  return std::holds_alternative<Allowed>(decision.verdict);
}

CounterTable LockAll(postgres::Transaction& transaction,
                     std::span<const PendingDecision* const> batch, absl::Time now) {
  std::vector<std::string> job_ids, keys;
  for (const PendingDecision* pending : batch) {
    job_ids.emplace_back(pending->attempt.job_id);
    for (const Count& count : pending->counts) keys.push_back(count.KeyAt(now));
  }
  CounterTable table(transaction, job_ids, now);
  table.LockCounters(keys);
  return table;
}

absl::StatusOr<Decision> CommitOne(const PendingDecision& pending,
                                   postgres::Transaction& transaction, CounterTable& table) {
  Reservation reservation(table, pending.attempt);
  ABSL_ASSIGN_OR_RETURN(Decision decision, CheckLimits(pending, reservation, table.now()));
  if (IsAllowed(decision) && pending.to_approve) {
    decision = SpendApproval(pending, transaction, table.now());
  }
  if (IsAllowed(decision)) reservation.Take(pending.counts);
  return decision;
}

}  // namespace

std::vector<absl::StatusOr<Decision>> PendingDecision::Commit(
    postgres::Transaction& transaction, std::span<const PendingDecision* const> batch,
    absl::Time now) {
  CounterTable table = LockAll(transaction, batch, now);
  std::vector<absl::StatusOr<Decision>> decisions;
  for (const PendingDecision* pending : batch) {
    decisions.push_back(CommitOne(*pending, transaction, table));
  }
  table.Write();
  return decisions;
}

absl::StatusOr<Decision> PendingDecision::Preview(postgres::Transaction& transaction,
                                                  absl::Time now) const {
  CounterTable table = LockAll(transaction, std::array{this}, now);
  return CheckLimits(*this, Reservation(table, attempt), now);
}

bool CancelDecision(postgres::Transaction& transaction, Attempt attempt, absl::Time now) {
  CounterTable table(transaction, {std::string(attempt.job_id)}, now);
  const bool was_held = Reservation(table, attempt).GiveBack();
  table.Write();
  if (was_held) approvals::GiveBack(transaction, attempt.job_id);
  return was_held;
}

}  // namespace tollbox::iam
