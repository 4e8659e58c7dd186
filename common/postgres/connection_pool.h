#pragma once

// Only common/postgres includes this, and so libpqxx's headers.

#include <absl/synchronization/mutex.h>

#include <atomic>
#include <map>
#include <memory>
#include <pqxx/pqxx>
#include <string>
#include <vector>

#include "common/files/unique_fd.h"
#include "common/postgres/transaction.h"

namespace tollbox::postgres {

struct Connection {
  pqxx::connection link;
  // Whether it plans for Database::TransactByKey.
  bool by_key = false;
  // A duplicate, since libpq closes its own when it likes and the number may then be reused.
  UniqueFd socket;
  // The name under which each statement's text is prepared.
  std::map<std::string, std::string, std::less<>> prepared;
  // How long its current statement has taken.
  std::atomic<int> busy_seconds = 0;
};

struct Transaction::Impl {
  Connection& connection;
  pqxx::transaction_base& work;
};

// Connections to whichever of a URL's servers takes writes. Thread-safe.
class ConnectionPool {
 public:
  struct GiveBack {
    void operator()(Connection* connection) const;
    ConnectionPool* pool;
  };
  // A connection that is no longer open is dropped, and the rest go back to the pool.
  using Borrowed = std::unique_ptr<Connection, GiveBack>;

  ConnectionPool(std::string url, std::string schema)
      : url_(std::move(url)), schema_(std::move(schema)) {}

  // Throws if there is none and none can be made.
  Borrowed Borrow(bool by_key);
  void DropIdle();

  // libpq has no timeout for a reply, so call this each second. It breaks the connections whose
  // statement has taken `limit_seconds`, which makes their borrowers' calls throw.
  void BreakStalled(int limit_seconds);

  // How much longer than usual a server is waited for. Zero unless every connection has been slow.
  static absl::Duration Slack();

 private:
  Borrowed TakeIdle(bool by_key);

  const std::string url_;
  const std::string schema_;
  absl::Mutex dialling_;
  std::atomic<int64_t> failed_dials_ = 0;
  absl::Mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_[2] ABSL_GUARDED_BY(mutex_);
  std::vector<Connection*> borrowed_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::postgres
