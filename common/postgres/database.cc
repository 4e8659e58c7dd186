#include "common/postgres/database.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <libpq-fe.h>

#include <mutex>

#include "common/postgres/connection.h"

namespace tollbox::postgres {
namespace {

constexpr int kMaxTries = 3;

// A frozen process must not keep its locks, and a commit must be on disk whatever the server's
// default. A plan made while a table is small would scan it, and be kept as it grows; forbidding
// scans can inflate costs enough to set off the JIT compiler.
constexpr char kSessionSettings[] = R"(
    SET search_path = %s; SET timezone = 'UTC'; SET datestyle = 'ISO'; SET bytea_output = 'hex';
    SET client_encoding = 'UTF8'; SET client_min_messages = 'error';
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = '15s'; SET idle_in_transaction_session_timeout = '8s';
    SET enable_seqscan = off; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
     WHERE current_setting('synchronous_commit') = 'off')";

// The server's later lines may quote a row's values.
std::string FirstLine(const std::exception& error) {
  const std::string_view text = error.what();
  return absl::StrCat("PostgreSQL: ", text.substr(0, text.find('\n')));
}

// Checked apart, because libpq's own complaint would quote the password.
bool IsConnectionString(const std::string& url) {
  PQconninfoOption* options = PQconninfoParse(url.c_str(), nullptr);
  PQconninfoFree(options);
  return options != nullptr;
}

}  // namespace

struct Database::Pool {
  std::unique_ptr<Connection> Take() {
    {
      const std::scoped_lock lock(mutex);
      if (!idle.empty()) {
        std::unique_ptr<Connection> connection = std::move(idle.back());
        idle.pop_back();
        return connection;
      }
    }
    const std::map<std::string, std::string> options = {{"connect_timeout", "5"},
                                                        {"application_name", "tollbox-" + schema}};
    auto connection = std::make_unique<Connection>(pqxx::connection(url, options));
    pqxx::nontransaction(connection->link)
        .exec(absl::StrFormat(kSessionSettings, connection->link.quote_name(schema)));
    return connection;
  }

  void GiveBack(std::unique_ptr<Connection> connection) {
    const std::scoped_lock lock(mutex);
    idle.push_back(std::move(connection));
  }

  void DropIdle() {
    const std::scoped_lock lock(mutex);
    idle.clear();
  }

  std::string url;
  std::string schema;
  std::mutex mutex;
  std::vector<std::unique_ptr<Connection>> idle;
};

Database::Database(std::unique_ptr<Pool> pool) : pool_(std::move(pool)) {}
Database::~Database() = default;

absl::StatusOr<std::unique_ptr<Database>> Database::Open(std::string url, std::string schema,
                                                         std::span<const Migration> migrations) {
  if (url.empty() || !IsConnectionString(url)) {
    return absl::InvalidArgumentError(
        "database_url must look like postgresql://user:password@host:5432/database");
  }
  std::unique_ptr<Database> database(new Database(std::make_unique<Pool>(std::move(url), schema)));
  absl::Status migrated;
  ABSL_RETURN_IF_ERROR(database->Transact(
      [&](Transaction& transaction) { migrated = Migrate(transaction, schema, migrations); }));
  ABSL_RETURN_IF_ERROR(migrated);
  return database;
}

absl::Status Database::Run(absl::FunctionRef<void(Transaction&)> body) {
  absl::Status failure;
  for (int tries = 0; tries < kMaxTries; ++tries) {
    std::unique_ptr<Connection> connection;
    bool committing = false;
    try {
      connection = pool_->Take();
      {
        Transaction::Impl impl{*connection, pqxx::work(connection->link)};
        Transaction transaction(impl);
        body(transaction);
        committing = true;
        impl.work.commit();
      }
      pool_->GiveBack(std::move(connection));
      return absl::OkStatus();
    } catch (const pqxx::transaction_rollback& error) {
      failure = absl::UnavailableError(FirstLine(error));
      if (committing) return failure;
    } catch (const std::exception& error) {
      if (connection != nullptr && connection->link.is_open()) {
        pool_->GiveBack(std::move(connection));
        return absl::InternalError(FirstLine(error));
      }
      failure = absl::UnavailableError(FirstLine(error));
      // The server went away, and took the idle connections with it.
      pool_->DropIdle();
      if (connection == nullptr || committing) return failure;
    }
  }
  return failure;
}

absl::Status Database::Ping() {
  return Run([](Transaction& transaction) { transaction.Query("SELECT 1"); });
}

}  // namespace tollbox::postgres
