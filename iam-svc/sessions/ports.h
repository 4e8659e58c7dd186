#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "common/postgres/transaction.h"
#include "tollbox/session/v1/session.pb.h"

// The host names that lead to sessions' ports. A name may be a secret, so only its hash is stored.
namespace tollbox::iam::sessions {

namespace v1 = session::v1;

absl::StatusOr<v1::OpenPortResponse> OpenPort(postgres::Transaction& transaction,
                                              const v1::OpenPortRequest& request, absl::Time now);
absl::StatusOr<v1::ClosePortResponse> ClosePort(postgres::Transaction& transaction,
                                                const v1::ClosePortRequest& request,
                                                absl::Time now);
absl::StatusOr<v1::FindPortResponse> FindPort(postgres::Transaction& transaction,
                                              const v1::FindPortRequest& request, absl::Time now);

}  // namespace tollbox::iam::sessions
