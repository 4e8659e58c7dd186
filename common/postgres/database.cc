#include "common/postgres/database.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <libpq-fe.h>

#include "common/async/periodic.h"
#include "common/postgres/connection_pool.h"

namespace tollbox::postgres {
namespace {

constexpr int kMaxTries = 3;
// Longer than a frozen process can keep a lock.
constexpr absl::Duration kLockPatience = absl::Seconds(12);

// These two count the watchdog's ticks, so time that this process spent frozen is not held against
// the server. A live server ends a statement before the first, by `statement_timeout`.
constexpr int kStatementSeconds = 20;
constexpr int kOutageSeconds = 8;

constexpr absl::Duration kWriteProbeInterval = absl::Seconds(30);

// The server's later lines may quote a row's values.
std::string FirstLine(const std::exception& error) {
  const std::string_view text = error.what();
  return absl::StrCat("PostgreSQL: ", text.substr(0, text.find('\n')));
}

enum class Failure { kStatement, kDeadlock, kLockTimeout, kResources, kConnection };

Failure Classify(const std::exception& error, const Connection* connection) {
  if (connection == nullptr || !connection->link.is_open()) return Failure::kConnection;
  if (dynamic_cast<const pqxx::transaction_rollback*>(&error)) return Failure::kDeadlock;
  const auto* refusal = dynamic_cast<const pqxx::sql_error*>(&error);
  const std::string state(refusal != nullptr ? refusal->sqlstate() : "");
  if (state == "55P03") return Failure::kLockTimeout;
  // The server has turned read-only. Another may be the primary now.
  if (state == "25006") return Failure::kConnection;
  // It is out of disk or memory, or its disk has failed.
  if (state.starts_with("53") || state == "58030") return Failure::kResources;
  return Failure::kStatement;
}

// Checked apart, because libpq's own complaint would quote the password.
bool IsConnectionString(const std::string& url) {
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  PQconninfoFree(options);
  return options != nullptr;
}

// A read-only server refuses this even for no row. With a row, its commit must reach the log and
// any synchronous standby. The series spills into a file, which a full disk refuses.
void ProbeServer(Transaction& sql, bool write) {
  sql.Query("SELECT FROM migrations LIMIT $1 FOR KEY SHARE", {write ? 1 : 0});
  if (!write) return;
  sql.ExecuteScript("SET LOCAL work_mem = '64kB'; SELECT count(*) FROM generate_series(1, 20000)");
}

}  // namespace

struct Database::Impl {
  Impl(std::string url, std::string schema) : pool(std::move(url), std::move(schema)) {}

  absl::Status Run(Style style, absl::FunctionRef<void(Transaction&)> body, bool is_probe);
  absl::Duration Probe();
  absl::Duration Watch();

  absl::Status Outage() const {
    if (silent_seconds < kOutageSeconds) return absl::OkStatus();
    return absl::UnavailableError("PostgreSQL: no server that takes writes is answering");
  }

  ConnectionPool pool;
  // Since the server last answered a probe.
  std::atomic<int> silent_seconds = 0;
  // Only the watchdog uses it.
  absl::Duration watched;
  // After a failure that reads alone would not show, the next probe writes.
  std::atomic<bool> doubts_writes = true;
  absl::Time last_write_probe;
  mutable absl::Mutex mutex;
  absl::Status probed ABSL_GUARDED_BY(mutex);
  // They start after the migrations, which may take any time. The watchdog outlives the prober,
  // since it may have to end the last probe.
  std::optional<Periodic> watchdog, prober;
};

absl::Status Database::Impl::Run(Style style, absl::FunctionRef<void(Transaction&)> body,
                                 bool is_probe) {
  const absl::Time give_up = absl::Now() + kLockPatience;
  for (int tries = 1;;) {
    if (!is_probe) ABSL_RETURN_IF_ERROR(Outage());
    ConnectionPool::Borrowed connection;
    bool committing = false;
    try {
      connection = pool.Borrow(style != Style::kAny);
      const auto run = [&](pqxx::transaction_base&& work) {
        Transaction::Impl impl{*connection, work};
        Transaction transaction(impl);
        body(transaction);
        committing = true;
        connection->busy_seconds = 0;
        work.commit();
      };
      if (style == Style::kLookUp) {
        run(pqxx::nontransaction(connection->link));
      } else {
        run(pqxx::work(connection->link));
      }
      if (is_probe) silent_seconds = 0;
      return absl::OkStatus();
    } catch (const std::exception& error) {
      const Failure failure = Classify(error, connection.get());
      if (is_probe && failure != Failure::kConnection) silent_seconds = 0;
      bool may_retry = false;
      switch (failure) {
        case Failure::kStatement:
          return absl::InternalError(FirstLine(error));
        case Failure::kDeadlock:
          may_retry = tries++ < kMaxTries;
          break;
        case Failure::kLockTimeout:
          may_retry = absl::Now() < give_up;
          break;
        case Failure::kResources:
          doubts_writes = true;
          break;
        case Failure::kConnection:
          doubts_writes = true;
          // A server that is too busy for one more connection still serves those that it has.
          if (connection == nullptr) break;
          // What befell it has befallen the idle ones too.
          pool.DropIdle();
          connection->link.close();
          may_retry = tries++ < kMaxTries;
      }
      if (!may_retry || committing) return absl::UnavailableError(FirstLine(error));
    }
  }
}

absl::Duration Database::Impl::Probe() {
  const bool write =
      doubts_writes.exchange(false) || absl::Now() > last_write_probe + kWriteProbeInterval;
  if (write) last_write_probe = absl::Now();
  const absl::Status status =
      Run(Style::kAny, [&](Transaction& sql) { ProbeServer(sql, write); }, /*is_probe=*/true);
  const absl::MutexLock lock(mutex);
  probed = status;
  return status.ok() ? absl::Seconds(1) : absl::Milliseconds(250);
}

absl::Duration Database::Impl::Watch() {
  // On a slow machine the probe may wait long for a connection while the pool fills.
  const bool is_warm = (watched += absl::Seconds(1)) > ConnectionPool::Slack();
  const bool gives_up = is_warm && ++silent_seconds % kOutageSeconds == 0;
  pool.BreakStalled(gives_up ? 0 : kStatementSeconds);
  return absl::Seconds(1);
}

Database::Database(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Database::~Database() = default;

absl::StatusOr<std::unique_ptr<Database>> Database::Open(std::string url, std::string schema,
                                                         std::span<const Migration> migrations,
                                                         Migrating mode) {
  if (url.empty() || !IsConnectionString(url)) {
    return absl::InvalidArgumentError(
        "database_url must look like postgresql://user:password@host:5432/database");
  }
  std::unique_ptr<Database> database(new Database(std::make_unique<Impl>(std::move(url), schema)));
  absl::Status migrated;
  ABSL_RETURN_IF_ERROR(database->Transact([&](Transaction& transaction) {
    migrated = Migrate(transaction, schema, migrations, mode);
  }));
  ABSL_RETURN_IF_ERROR(migrated);
  Impl& impl = *database->impl_;
  impl.watchdog.emplace([&impl] { return impl.Watch(); });
  impl.prober.emplace([&impl] { return impl.Probe(); });
  return database;
}

absl::Status Database::Run(Style style, absl::FunctionRef<void(Transaction&)> body) {
  return impl_->Run(style, body, /*is_probe=*/false);
}

absl::Status Database::Health() const {
  const absl::MutexLock lock(impl_->mutex);
  return impl_->probed.ok() ? impl_->Outage() : impl_->probed;
}

}  // namespace tollbox::postgres
