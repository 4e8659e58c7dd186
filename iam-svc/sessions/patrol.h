#pragma once

#include "iam-svc/sessions/sessions.h"

// The work that no caller asks for: what gateways are handed and report, and what is swept away.
namespace tollbox::iam::sessions {

absl::StatusOr<v1::PatrolSessionsResponse> Patrol(postgres::Transaction& transaction,
                                                  const v1::PatrolSessionsRequest& request,
                                                  absl::Time now);
absl::StatusOr<v1::ReportSessionsResponse> Report(postgres::Transaction& transaction,
                                                  const v1::ReportSessionsRequest& request,
                                                  absl::Time now, const Options& options);

// Kills the sessions whose key is gone, or whose payer is blocked.
absl::Status KillBanned(postgres::Transaction& transaction, absl::Time now);

// Forgets some whose time ran out a week ago, and returns whether there may be more.
bool DeleteExpired(postgres::Transaction& transaction, absl::Time now);

}  // namespace tollbox::iam::sessions
