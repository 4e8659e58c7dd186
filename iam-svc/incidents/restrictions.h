#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <span>
#include <vector>

#include "common/postgres/transaction.h"
#include "tollbox/incident/v1/incident.pb.h"

// The store behind RestrictionService and PatrolService, whose .proto file says what each call
// does. Nothing is cached.
namespace tollbox::iam::incidents {

namespace v1 = incident::v1;

absl::StatusOr<v1::BlockPayerResponse> Block(postgres::Transaction& transaction,
                                             const v1::BlockPayerRequest& request, absl::Time now);
absl::StatusOr<v1::UnblockPayerResponse> Unblock(postgres::Transaction& transaction,
                                                 const v1::UnblockPayerRequest& request,
                                                 absl::Time now);
absl::StatusOr<v1::PauseResponse> Pause(postgres::Transaction& transaction,
                                        const v1::PauseRequest& request, absl::Time now);
absl::StatusOr<v1::ResumeResponse> Resume(postgres::Transaction& transaction,
                                          const v1::ResumeRequest& request, absl::Time now);
absl::StatusOr<v1::ListRestrictionsResponse> List(postgres::Transaction& transaction,
                                                  const v1::ListRestrictionsRequest& request,
                                                  absl::Time now);

std::vector<v1::ScreenResponse> Screen(postgres::Transaction& transaction,
                                       std::span<const v1::Call> calls, absl::Time now);
absl::StatusOr<v1::PatrolResponse> Patrol(postgres::Transaction& transaction,
                                          const v1::PatrolRequest& request, absl::Time now);

}  // namespace tollbox::iam::incidents
