#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <string_view>

#include "common/postgres/transaction.h"
#include "libs/json/value.h"
#include "tollbox/iam/v1/iam.pb.h"

// An approval binds one caller and one request, and is spent on one job.
//
//   pending -> approved -> used        used -> approved, if that job never ran
//   approved <-> denied <- pending      pending, approved, denied -> expired
namespace tollbox::iam::approvals {

// How many requests may wait: from one caller, and from all callers with no key together.
inline constexpr int kMostPendingPerCaller = 20;
inline constexpr int kMostPendingWithoutKey = 200;

struct BoundRequest {
  // `arguments` are those of `shown`, with nothing redacted.
  BoundRequest(v1::ApprovalRequest shown, const json::Value& arguments);

  v1::ApprovalRequest request;
  std::string caller;
  std::string digest;
};

// Spends the request's approval on the job, and gives it as USED; so too for later attempts.
// Otherwise it is DENIED, or PENDING, perhaps newly. Nothing: too many requests are waiting.
std::optional<v1::Approval> Spend(postgres::Transaction& transaction, const BoundRequest& bound,
                                  std::string_view job_id, absl::Time now, absl::Duration lifetime);
// For a job that never ran.
void GiveBack(postgres::Transaction& transaction, std::string_view job_id);

// NotFound: there is none.
absl::StatusOr<v1::Approval> Find(postgres::Transaction& transaction, std::string_view id,
                                  absl::Time now);
absl::StatusOr<v1::ListApprovalsResponse> List(postgres::Transaction& transaction,
                                               const v1::ListApprovalsRequest& request,
                                               absl::Time now);
// The decision stands for `lifetime`. A repeat changes nothing. FailedPrecondition: it is too late.
absl::StatusOr<v1::Approval> Decide(postgres::Transaction& transaction,
                                    const v1::DecideApprovalRequest& request, absl::Time now,
                                    absl::Duration lifetime);

// Deletes a bounded number of old rows, and says whether there may be more.
bool DeleteExpired(postgres::Transaction& transaction, absl::Time now);

}  // namespace tollbox::iam::approvals
