#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "common/postgres/transaction.h"
#include "ledger-svc/log/entry.h"

// Jobs' replies and redacted requests, which are private and expire.
namespace tollbox::ledger::results {

// Stores those of the records that are jobs.
void Insert(postgres::Transaction& transaction, std::span<const Written> written,
            absl::Time expires_at);

// Nothing once the result has expired, whether or not it has been deleted yet.
std::optional<v1::Result> Find(postgres::Transaction& transaction, std::string_view job_id,
                               absl::Time now);

// Deletes up to `most` expired results, and says how many. Replicas do not wait for each other.
int64_t DeleteExpired(postgres::Transaction& transaction, absl::Time now, int64_t most);

}  // namespace tollbox::ledger::results
