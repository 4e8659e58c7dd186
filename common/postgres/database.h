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
//
// No call waits for ever. The server is probed each second, and once it has been silent for eight,
// the calls under way fail with Unavailable, and so do new ones at once, until it answers again.
class Database {
 public:
  // Creates the schema if need be, and applies the migrations that it lacks. Replicas may race.
  // `url` may name several servers, and the one that takes writes is used.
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
    return Give(Style::kAny, body);
  }

  // The same, for a busy path whose statements reach every row through an index, from a key or a
  // list of keys. Each statement is planned once, however long its lists and its tables get.
  template <typename Body>
  auto TransactByKey(Body body) {
    return Give(Style::kByKey, body);
  }

  // For a body of one such statement that only reads. It takes one round trip in place of three.
  template <typename Body>
  auto LookUp(Body body) {
    return Give(Style::kLookUp, body);
  }

  // Says why, if the server is away, frozen, read-only or out of disk. It does not block.
  absl::Status Health() const;

 private:
  struct Impl;
  enum class Style { kAny, kByKey, kLookUp };

  explicit Database(std::unique_ptr<Impl> impl);
  absl::Status Run(Style style, absl::FunctionRef<void(Transaction&)> body);

  template <typename Body>
  auto Give(Style style, Body& body) {
    using Result = std::invoke_result_t<Body, Transaction&>;
    if constexpr (std::is_void_v<Result>) {
      return Run(style, body);
    } else {
      std::optional<Result> result;
      absl::Status status = Run(style, [&](Transaction& sql) { result = body(sql); });
      return status.ok() ? absl::StatusOr<Result>(std::move(*result))
                         : absl::StatusOr<Result>(std::move(status));
    }
  }

  std::unique_ptr<Impl> impl_;
};

}  // namespace tollbox::postgres
