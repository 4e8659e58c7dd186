#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "iam-svc/approvals/approvals.h"
#include "iam-svc/limits/reservation.h"

namespace tollbox::iam {

struct Allowed {};

struct Denied {
  std::string message;
  // Set when an operator said no.
  std::string approval_id = {};
};

struct Limited {
  std::string message;
  absl::Duration retry_after;
};

struct AwaitingApproval {
  std::string message;
  v1::Approval approval;
};

// An outside check said neither yes nor no.
struct CheckBroken {
  std::string name;
};

struct Decision {
  std::variant<Allowed, Denied, Limited, AwaitingApproval, CheckBroken> verdict;
  job::v1::Decision grounds;
};

// The part of a decision that rests on what has happened before: limits, and any approval.
struct PendingDecision {
  // For each in turn, takes the counts and the approval, or neither. Later attempts at a job take
  // nothing more. Aborted: this attempt or a later one was cancelled already.
  static std::vector<absl::StatusOr<Decision>> Commit(postgres::Transaction& transaction,
                                                      std::span<const PendingDecision* const> batch,
                                                      absl::Time now);
  // Only says whether a limit is full.
  absl::StatusOr<Decision> Preview(postgres::Transaction& transaction, absl::Time now) const;

  Attempt attempt;
  job::v1::Decision grounds;
  std::vector<Count> counts;
  std::optional<approvals::BoundRequest> to_approve;
  // Why the policy asks for approval.
  std::string reason;
  absl::Duration approval_ttl;
};

// Undoes a PendingDecision, unless a later attempt has taken over. Says whether there was one.
bool CancelDecision(postgres::Transaction& transaction, Attempt attempt, absl::Time now);

}  // namespace tollbox::iam
