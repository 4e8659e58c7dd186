#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>

#include "common/postgres/transaction.h"
#include "tollbox/session/v1/session.pb.h"

// Starting, finding and ending sessions. session.proto says what each call does.
namespace tollbox::iam::sessions {

namespace v1 = session::v1;

struct Options {
  int64_t places_per_caller = 4;
  // How long an executor may fail to answer before its sessions move.
  absl::Duration executor_silence = absl::Minutes(1);
  // The operator's own keys need no more bound than the executors' capacity.
  int64_t places_per_internal_grant = 1000;
};

absl::StatusOr<v1::AdmitSessionResponse> Admit(postgres::Transaction& transaction,
                                               const v1::AdmitSessionRequest& request,
                                               absl::Time now, const Options& options);
absl::StatusOr<v1::ActivateSessionResponse> Activate(postgres::Transaction& transaction,
                                                     const v1::ActivateSessionRequest& request,
                                                     absl::Time now);
absl::StatusOr<v1::AbandonSessionResponse> Abandon(postgres::Transaction& transaction,
                                                   const v1::AbandonSessionRequest& request,
                                                   absl::Time now);
absl::StatusOr<v1::IssueTokenResponse> IssueToken(postgres::Transaction& transaction,
                                                  const v1::IssueTokenRequest& request,
                                                  absl::Time now);
absl::StatusOr<v1::AddSdkTokensResponse> AddSdkTokens(postgres::Transaction& transaction,
                                                      const v1::AddSdkTokensRequest& request,
                                                      absl::Time now);
absl::StatusOr<v1::FindSessionResponse> Find(postgres::Transaction& transaction,
                                             const v1::FindSessionRequest& request, absl::Time now);
absl::StatusOr<v1::ExtendSessionResponse> Extend(postgres::Transaction& transaction,
                                                 const v1::ExtendSessionRequest& request,
                                                 absl::Time now);
absl::StatusOr<v1::SetTimeoutResponse> SetTimeout(postgres::Transaction& transaction,
                                                  const v1::SetTimeoutRequest& request,
                                                  absl::Time now);
absl::StatusOr<v1::EndSessionResponse> End(postgres::Transaction& transaction,
                                           const v1::EndSessionRequest& request, absl::Time now);
absl::StatusOr<v1::ListSessionsResponse> List(postgres::Transaction& transaction,
                                              const v1::ListSessionsRequest& request,
                                              absl::Time now);

}  // namespace tollbox::iam::sessions
