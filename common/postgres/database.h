#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#include "common/postgres/migration.h"
#include "common/postgres/transaction.h"

namespace tollbox::postgres {

// One service's schema, through a pool of connections. Calls block, and are safe from any thread;
// the pool grows to the number of threads that call at once.
class Database {
 public:
  // Creates the schema if need be, and applies the migrations that it lacks. Replicas may race.
  // FailedPrecondition: a newer release has migrated it, or an applied migration was edited, or
  // one is missing that may not be applied.
  static absl::StatusOr<std::unique_ptr<Database>> Open(std::string url, std::string schema,
                                                        std::span<const Migration> migrations,
                                                        Migrating mode = Migrating::kApply);
  ~Database();

  // Runs `body(transaction)` at READ COMMITTED and commits, giving a Status if the body returns
  // nothing and a StatusOr of its result otherwise. The body runs again after a deadlock, a long
  // wait for a lock or on a stale connection, so it must have no other effect. After Unavailable
  // the commit may have landed.
  template <typename Body>
  auto Transact(Body body) {
    using Result = std::invoke_result_t<Body, Transaction&>;
    if constexpr (std::is_void_v<Result>) {
      return Run(body);
    } else {
      std::optional<Result> result;
      absl::Status status = Run([&](Transaction& transaction) { result = body(transaction); });
      return status.ok() ? absl::StatusOr<Result>(std::move(*result))
                         : absl::StatusOr<Result>(std::move(status));
    }
  }

  absl::Status Ping();

 private:
  struct Pool;
  explicit Database(std::unique_ptr<Pool> pool);
  absl::Status Run(absl::FunctionRef<void(Transaction&)> body);

  std::unique_ptr<Pool> pool_;
};

}  // namespace tollbox::postgres
