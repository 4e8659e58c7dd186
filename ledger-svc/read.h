#pragma once

#include <absl/status/statusor.h>

#include "common/async/worker_pool.h"
#include "common/postgres/database.h"

namespace tollbox::ledger {

// Runs `body` in a transaction on one of the pool's threads. The transaction's failure and the
// body's are both the result's.
template <typename Result, typename Body>
Task<absl::StatusOr<Result>> ReadOn(WorkerPool& pool, postgres::Database& database, Body body) {
  return pool.Run([&database, body]() -> absl::StatusOr<Result> {
    auto result = database.Transact(body);
    if (!result.ok()) return result.status();
    return *std::move(result);
  });
}

}  // namespace tollbox::ledger
