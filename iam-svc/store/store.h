#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <type_traits>

#include "common/async/batcher.h"
#include "common/async/task.h"
#include "common/async/worker_pool.h"
#include "common/postgres/database.h"

namespace tollbox::iam {

using Clock = std::function<absl::Time()>;

// The schema `iam`, and the threads that may wait on it. Safe to use from any thread.
class Store {
 public:
  Store(postgres::Database& database, Clock clock)
      : database_(database), clock_(std::move(clock)) {}

  // Commits `body(transaction, now)`, which gives a StatusOr, even if that is an error.
  // ResourceExhausted: too many calls are waiting.
  template <typename Body>
  auto Transact(Body body) {
    using Result = std::invoke_result_t<Body, postgres::Transaction&, absl::Time>;
    return workers_.Run([this, body]() -> Result {
      Result result;
      const absl::Status committed = database_.Transact(
          [&](postgres::Transaction& transaction) { result = body(transaction, clock_()); });
      return committed.ok() ? std::move(result) : committed;
    });
  }

  // For `work(database)` that may not need a transaction.
  template <typename Work>
  auto Run(Work work) {
    return workers_.Run([this, work] { return work(database_); });
  }

  // The work of a Batcher, from `step(transaction, items, now)`. These two follow the database's.
  template <typename Step>
  auto ByKey(Step step) {
    return [this, step](auto items) {
      return database_.TransactByKey(
          [&](postgres::Transaction& transaction) { return step(transaction, items, clock_()); });
    };
  }
  template <typename Step>
  auto LookingUp(Step step) {
    return [this, step](auto items) {
      return database_.LookUp(
          [&](postgres::Transaction& transaction) { return step(transaction, items, clock_()); });
    };
  }

 private:
  static constexpr int kThreads = 8;
  static constexpr size_t kMaxQueued = 4096;

  postgres::Database& database_;
  const Clock clock_;
  WorkerPool workers_{kThreads, kMaxQueued};
};

}  // namespace tollbox::iam
