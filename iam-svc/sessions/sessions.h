#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "common/postgres/transaction.h"
#include "tollbox/session/v1/session.pb.h"

// The store behind session.proto, which says what each call does. Every change of state goes
// through a Lifecycle. Tokens are stored hashed, and nothing is cached, so a change holds at once
// on every replica.
namespace tollbox::iam::sessions {

namespace v1 = session::v1;

absl::StatusOr<v1::AdmitSessionResponse> Admit(postgres::Transaction& transaction,
                                               const v1::AdmitSessionRequest& request,
                                               absl::Time now, int64_t places);
absl::StatusOr<v1::ActivateSessionResponse> Activate(postgres::Transaction& transaction,
                                                     const v1::ActivateSessionRequest& request,
                                                     absl::Time now);
absl::StatusOr<v1::AbandonSessionResponse> Abandon(postgres::Transaction& transaction,
                                                   const v1::AbandonSessionRequest& request,
                                                   absl::Time now);
absl::StatusOr<v1::IssueTokenResponse> IssueToken(postgres::Transaction& transaction,
                                                  const v1::IssueTokenRequest& request,
                                                  absl::Time now);
absl::StatusOr<v1::FindSessionResponse> Find(postgres::Transaction& transaction,
                                             const v1::FindSessionRequest& request, absl::Time now);
absl::StatusOr<v1::ExtendSessionResponse> Extend(postgres::Transaction& transaction,
                                                 const v1::ExtendSessionRequest& request,
                                                 absl::Time now);
absl::StatusOr<v1::EndSessionResponse> End(postgres::Transaction& transaction,
                                           const v1::EndSessionRequest& request, absl::Time now);
absl::StatusOr<v1::ListSessionsResponse> List(postgres::Transaction& transaction,
                                              const v1::ListSessionsRequest& request,
                                              absl::Time now);
absl::StatusOr<v1::PatrolSessionsResponse> Patrol(postgres::Transaction& transaction,
                                                  const v1::PatrolSessionsRequest& request,
                                                  absl::Time now);
absl::StatusOr<v1::ReportSessionsResponse> Report(postgres::Transaction& transaction,
                                                  const v1::ReportSessionsRequest& request,
                                                  absl::Time now);

// Kills the sessions whose key is gone, or whose payer is blocked.
absl::Status KillBanned(postgres::Transaction& transaction, absl::Time now);

// Forgets some whose time ran out a week ago, and returns whether there may be more.
bool DeleteExpired(postgres::Transaction& transaction, absl::Time now);

}  // namespace tollbox::iam::sessions
