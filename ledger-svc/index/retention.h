#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>

#include "common/postgres/transaction.h"
#include "tollbox/history/v1/history.pb.h"

// Deletes from the private index, a bounded number of rows at a time. Replicas may race.
namespace tollbox::ledger::retention {

// Deletes up to `most` jobs, and as many refusals, whose callers had no key and paid nothing.
// Says how many went in all.
int64_t ExpireAnonymous(postgres::Transaction& transaction, absl::Time before, int64_t most);

// history.proto gives the contract. InvalidArgument: the page token is malformed.
absl::StatusOr<history::v1::PruneHistoryResponse> Prune(
    postgres::Transaction& transaction, const history::v1::PruneHistoryRequest& request);

}  // namespace tollbox::ledger::retention
