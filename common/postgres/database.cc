#include "common/postgres/database.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <libpq-fe.h>

#include <mutex>

#include "common/postgres/connection.h"

namespace tollbox::postgres {
namespace {

constexpr int kMaxTries = 3;

// Longer than a frozen process can keep a lock.
constexpr absl::Duration kLockPatience = absl::Seconds(12);
constexpr std::string_view kLockNotAvailable = "55P03";

// A frozen process must lose its locks within 10 seconds. The idle timeout alone would not do: its
// other connections, queued for the same lock, would each take it in turn and sit on it again. So
// they leave the queue after `lock_timeout`, and only a live process joins it again. One that froze
// while a large result was on its way is not idle, and falls to `tcp_user_timeout`.
//
// A commit must be on disk whatever the server's default. A plan made while a table is small would
// scan it, and be kept as it grows; forbidding scans can inflate costs enough to set off the JIT
// compiler. GMT is UTC, for a server that has no files of time zones too.
constexpr char kSessionSettings[] = R"(
    SET search_path = %s; SET timezone = 'GMT'; SET datestyle = 'ISO'; SET bytea_output = 'hex';
    SET client_encoding = 'UTF8'; SET client_min_messages = 'error';
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = '15s'; SET idle_in_transaction_session_timeout = '7s';
    SET lock_timeout = '2s'; SET tcp_user_timeout = '7s';
    SET tcp_keepalives_idle = '5s'; SET tcp_keepalives_interval = '1s';
    SET enable_seqscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
     WHERE current_setting('synchronous_commit') = 'off')";

// Only an index scan marks the entries of dead rows, which the next one then skips.
constexpr char kByKeySettings[] = R"(
    SET plan_cache_mode = force_generic_plan; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET enable_bitmapscan = off; SET enable_material = off; SET enable_memoize = off)";

// The server's later lines may quote a row's values.
std::string FirstLine(const std::exception& error) {
  const std::string_view text = error.what();
  return absl::StrCat("PostgreSQL: ", text.substr(0, text.find('\n')));
}

bool IsLockTimeout(const std::exception& error) {
  const auto* refusal = dynamic_cast<const pqxx::sql_error*>(&error);
  return refusal != nullptr && refusal->sqlstate() == kLockNotAvailable;
}

// Checked apart, because libpq's own complaint would quote the password.
bool IsConnectionString(const std::string& url) {
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  PQconninfoFree(options);
  return options != nullptr;
}

}  // namespace

struct Database::Pool {
  std::unique_ptr<Connection> Take(Style style) {
    {
      const std::scoped_lock lock(mutex);
      auto& idle = IdleFor(style);
      if (!idle.empty()) {
        std::unique_ptr<Connection> connection = std::move(idle.back());
        idle.pop_back();
        return connection;
      }
    }
    // The keepalives notice a server whose machine has gone without a word.
    const std::map<std::string, std::string> options = {{"connect_timeout", "5"},
                                                        {"keepalives_idle", "5"},
                                                        {"keepalives_interval", "1"},
                                                        {"tcp_user_timeout", "9000"},
                                                        {"application_name", "tollbox-" + schema}};
    auto connection = std::make_unique<Connection>(pqxx::connection(url, options));
    pqxx::nontransaction(connection->link)
        .exec(absl::StrFormat(kSessionSettings, connection->link.quote_name(schema)));
    if (style != Style::kAny) pqxx::nontransaction(connection->link).exec(kByKeySettings);
    return connection;
  }

  void GiveBack(Style style, std::unique_ptr<Connection> connection) {
    const std::scoped_lock lock(mutex);
    IdleFor(style).push_back(std::move(connection));
  }

  void DropIdle() {
    const std::scoped_lock lock(mutex);
    idle_for_any.clear();
    idle_by_key.clear();
  }

  std::vector<std::unique_ptr<Connection>>& IdleFor(Style style) {
    return style == Style::kAny ? idle_for_any : idle_by_key;
  }

  std::string url;
  std::string schema;
  std::mutex mutex;
  std::vector<std::unique_ptr<Connection>> idle_for_any, idle_by_key;
};

Database::Database(std::unique_ptr<Pool> pool) : pool_(std::move(pool)) {}
Database::~Database() = default;

absl::StatusOr<std::unique_ptr<Database>> Database::Open(std::string url, std::string schema,
                                                         std::span<const Migration> migrations,
                                                         Migrating mode) {
  if (url.empty() || !IsConnectionString(url)) {
    return absl::InvalidArgumentError(
        "database_url must look like postgresql://user:password@host:5432/database");
  }
  std::unique_ptr<Database> database(new Database(std::make_unique<Pool>(std::move(url), schema)));
  absl::Status migrated;
  ABSL_RETURN_IF_ERROR(database->Transact([&](Transaction& transaction) {
    migrated = Migrate(transaction, schema, migrations, mode);
  }));
  ABSL_RETURN_IF_ERROR(migrated);
  return database;
}

absl::Status Database::Run(Style style, absl::FunctionRef<void(Transaction&)> body) {
  absl::Status failure;
  const absl::Time give_up = absl::Now() + kLockPatience;
  for (int tries = 0; tries < kMaxTries;) {
    std::unique_ptr<Connection> connection;
    bool committing = false;
    try {
      connection = pool_->Take(style);
      const auto run = [&](pqxx::transaction_base&& work) {
        Transaction::Impl impl{*connection, work};
        Transaction transaction(impl);
        body(transaction);
        committing = true;
        work.commit();
      };
      if (style == Style::kLookUp) {
        run(pqxx::nontransaction(connection->link));
      } else {
        run(pqxx::work(connection->link));
      }
      pool_->GiveBack(style, std::move(connection));
      return absl::OkStatus();
    } catch (const pqxx::transaction_rollback& error) {
      failure = absl::UnavailableError(FirstLine(error));
      if (committing) return failure;
    } catch (const std::exception& error) {
      if (connection != nullptr && connection->link.is_open()) {
        pool_->GiveBack(style, std::move(connection));
        if (!IsLockTimeout(error)) return absl::InternalError(FirstLine(error));
        if (absl::Now() < give_up) continue;
        return absl::UnavailableError(FirstLine(error));
      }
      failure = absl::UnavailableError(FirstLine(error));
      // The server went away, and took the idle connections with it.
      pool_->DropIdle();
      if (connection == nullptr || committing) return failure;
    }
    ++tries;
  }
  return failure;
}

absl::Status Database::Ping() {
  return Transact([](Transaction& transaction) { transaction.Query("SELECT 1"); });
}

}  // namespace tollbox::postgres
