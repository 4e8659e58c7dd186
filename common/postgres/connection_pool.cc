#include "common/postgres/connection_pool.h"

#include <absl/base/no_destructor.h>
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <optional>

#include "common/telemetry/log.h"

namespace tollbox::postgres {
namespace {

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

constexpr absl::Duration kConnectTimeout = absl::Seconds(5);
// The server itself waits a minute for a client to log in.
constexpr absl::Duration kLongestConnectTimeout = absl::Seconds(80);

// How slow this machine is, going by the quickest connection that the process has made. On a slow
// one, work that is given up at a fixed time is only begun again, and leaves less for the rest.
class Pace {
 public:
  void Note(absl::Duration took) {
    const absl::MutexLock lock(mutex_);
    quickest_ = std::min(took, quickest_.value_or(took));
  }

  // How much longer than usual to wait. Zero on any ordinary machine, and nothing if not yet known.
  std::optional<absl::Duration> Slack() const {
    const absl::MutexLock lock(mutex_);
    return quickest_.transform([](absl::Duration quickest) {
      return std::clamp(10 * quickest, kConnectTimeout, kLongestConnectTimeout) - kConnectTimeout;
    });
  }

 private:
  mutable absl::Mutex mutex_;
  std::optional<absl::Duration> quickest_ ABSL_GUARDED_BY(mutex_);
};

Pace& MachinePace() {
  static absl::NoDestructor<Pace> pace;
  return *pace;
}

// Until the pace is known, a try that times out is followed by one twice as long.
pqxx::connection Dial(const std::string& url, const std::string& schema) {
  const bool knows_pace = MachinePace().Slack().has_value();
  const absl::Duration first_timeout = kConnectTimeout + ConnectionPool::Slack();
  for (int64_t seconds = absl::ToInt64Seconds(first_timeout);; seconds *= 2) {
    // The keepalives notice a server whose machine has gone without a word.
    const std::map<std::string, std::string> options = {{"target_session_attrs", "read-write"},
                                                        {"connect_timeout", absl::StrCat(seconds)},
                                                        {"keepalives_idle", "5"},
                                                        {"keepalives_interval", "1"},
                                                        {"tcp_user_timeout", "9000"},
                                                        {"application_name", "tollbox-" + schema}};
    const absl::Duration timeout = absl::Seconds(seconds);
    const absl::Time began = absl::Now();
    try {
      pqxx::connection link(url, options);
      // Of several servers, each silent one before this took a whole timeout.
      const absl::Duration took = absl::Now() - began;
      MachinePace().Note(url.contains(',') ? took % timeout : took);
      return link;
    } catch (const pqxx::broken_connection&) {
      // libpq rounds its wait down.
      const bool timed_out = absl::Now() - began > 0.9 * timeout;
      if (knows_pace || !timed_out || timeout >= kLongestConnectTimeout) throw;
    }
    log::Info("PostgreSQL has not answered yet", {{"seconds", seconds}});
  }
}

}  // namespace

ConnectionPool::Borrowed ConnectionPool::Borrow(bool by_key) {
  if (Borrowed idle = TakeIdle(by_key)) return idle;

  // On a slow machine, callers take turns to connect, and most then find a connection free.
  const int64_t failed_before = failed_dials_;
  const absl::MutexLockMaybe turn(Slack() > absl::ZeroDuration() ? &dialling_ : nullptr);
  if (Borrowed idle = TakeIdle(by_key)) return idle;
  // Or each caller in the queue would wait out a silent server in turn.
  if (failed_dials_ != failed_before) throw pqxx::broken_connection("it takes no connections");

  absl::Cleanup count_failure = [this] { ++failed_dials_; };
  Borrowed connection(new Connection{.link = Dial(url_, schema_), .by_key = by_key}, {this});
  std::move(count_failure).Cancel();
  try {
    connection->socket = UniqueFd(fcntl(connection->link.sock(), F_DUPFD_CLOEXEC, 0));
    if (!connection->socket.valid()) throw pqxx::broken_connection("too many files are open");
    if (const absl::MutexLock lock(mutex_); true) borrowed_.push_back(connection.get());
    pqxx::nontransaction session(connection->link);
    session.exec(absl::StrFormat(kSessionSettings, connection->link.quote_name(schema_)));
    if (by_key) session.exec(kByKeySettings);
  } catch (const std::exception&) {
    connection->link.close();
    throw;
  }
  return connection;
}

ConnectionPool::Borrowed ConnectionPool::TakeIdle(bool by_key) {
  const absl::MutexLock lock(mutex_);
  std::vector<std::unique_ptr<Connection>>& idle = idle_[by_key];
  if (idle.empty()) return nullptr;
  Borrowed connection(idle.back().release(), {this});
  idle.pop_back();
  connection->busy_seconds = 0;
  borrowed_.push_back(connection.get());
  return connection;
}

void ConnectionPool::GiveBack::operator()(Connection* connection) const {
  std::unique_ptr<Connection> owned(connection);
  const absl::MutexLock lock(pool->mutex_);
  std::erase(pool->borrowed_, connection);
  if (owned->link.is_open()) pool->idle_[connection->by_key].push_back(std::move(owned));
}

void ConnectionPool::DropIdle() {
  const absl::MutexLock lock(mutex_);
  for (auto& idle : idle_) idle.clear();
}

absl::Duration ConnectionPool::Slack() {
  return MachinePace().Slack().value_or(absl::ZeroDuration());
}

void ConnectionPool::BreakStalled(int limit_seconds) {
  const int64_t limit = limit_seconds + absl::ToInt64Seconds(Slack());
  const absl::MutexLock lock(mutex_);
  for (Connection* connection : borrowed_) {
    if (++connection->busy_seconds > limit) shutdown(connection->socket.get(), SHUT_RDWR);
  }
}

}  // namespace tollbox::postgres
