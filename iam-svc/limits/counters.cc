#include "iam-svc/limits/counters.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>

#include "libs/json/json.h"

namespace tollbox::iam {
namespace {

using postgres::Row;
using postgres::Transaction;
using CounterKeys = std::vector<std::string>;

// A counter outlives its window, for replicas whose clocks are behind.
constexpr absl::Duration kCounterGrace = absl::Hours(1);
// As long as the longest window, so a job is remembered for as long as it is counted.
constexpr absl::Duration kReservationLifetime = absl::Hours(24);
constexpr int64_t kRowsPerSweep = 1000;

// Advisory locks need no row, so a refused call writes nothing and a flood cannot fill the disk.
// A job is locked before its counters, and those in one order, so there is no deadlock.
void Lock(Transaction& transaction, const CounterKeys& keys) {
  transaction.Query(R"(
      SELECT pg_advisory_xact_lock(id) FROM (
        SELECT hashtextextended(current_schema() || key, 0) AS id
        FROM unnest($1::text[]) AS key ORDER BY id) AS ordered)",
                    {keys});
}

struct Reservation {
  int64_t attempt = INT64_MIN;
  CounterKeys counters;
};

Reservation LockReservation(Transaction& transaction, std::string_view job_id) {
  Lock(transaction, {absl::StrCat("job ", job_id)});
  Reservation reservation;
  for (const Row& row : transaction.Query(R"(
           SELECT attempt, key FROM reservations LEFT JOIN unnest(counters) AS key ON true
           WHERE job_id = $1)",
                                          {job_id})) {
    reservation.attempt = row.Integer("attempt");
    if (!row.IsNull("key")) reservation.counters.push_back(row.Text("key"));
  }
  return reservation;
}

void Save(Transaction& transaction, Attempt attempt, const CounterKeys& counters, absl::Time now) {
  transaction.Execute(R"(
      INSERT INTO reservations (job_id, attempt, counters, expires_at) VALUES ($1, $2, $3, $4)
      ON CONFLICT (job_id) DO UPDATE SET attempt = $2, counters = $3, expires_at = $4)",
                      {attempt.job_id, attempt.number, counters, now + kReservationLifetime});
}

// A call's counters, with one item in each list for each limit.
struct Tally {
  Tally(std::string_view subject, std::span<const policy::Limit> all, absl::Time now)
      : limits(all) {
    for (const policy::Limit& limit : limits) {
      const int64_t end = window_ends.emplace_back(absl::ToUnixSeconds(limit.WindowEnd(now)));
      keys.push_back(json::Write(json::Array{subject, limit.counter, end}));
    }
  }

  std::span<const policy::Limit> limits;
  CounterKeys keys;
  std::vector<int64_t> window_ends;
};

std::optional<policy::Limit> FindFull(Transaction& transaction, const Tally& tally) {
  std::map<std::string, int64_t> used;
  for (const Row& row :
       transaction.Query("SELECT key, used FROM counters WHERE key = ANY($1)", {tally.keys})) {
    used[row.Text("key")] = row.Integer("used");
  }
  std::optional<size_t> full;
  for (size_t i = 0; i < tally.limits.size(); ++i) {
    if (used[tally.keys[i]] < tally.limits[i].max) continue;
    if (!full || tally.window_ends[i] > tally.window_ends[*full]) full = i;
  }
  return full.transform([&](size_t i) { return tally.limits[i]; });
}

void Increment(Transaction& transaction, const Tally& tally) {
  transaction.Execute(R"(
      INSERT INTO counters (key, used, expires_at)
      SELECT key, 1, to_timestamp(window_end + $3)
      FROM unnest($1::text[], $2::bigint[]) AS tally (key, window_end)
      ON CONFLICT (key) DO UPDATE SET used = counters.used + 1)",
                      {tally.keys, tally.window_ends, absl::ToInt64Seconds(kCounterGrace)});
}

}  // namespace

absl::StatusOr<std::optional<policy::Limit>> Counters::Reserve(
    Attempt attempt, std::string_view subject, std::span<const policy::Limit> limits,
    absl::Time now) {
  using Answer = absl::StatusOr<std::optional<policy::Limit>>;
  const Tally tally(subject, limits, now);
  const auto reserve = [&](Transaction& transaction) -> Answer {
    const Reservation earlier = LockReservation(transaction, attempt.job_id);
    if (!earlier.counters.empty()) {
      if (attempt.number > earlier.attempt) Save(transaction, attempt, earlier.counters, now);
      return std::nullopt;
    }
    if (attempt.number <= earlier.attempt) {
      return absl::AbortedError("this attempt at the job was cancelled; start another");
    }
    Lock(transaction, tally.keys);
    if (std::optional<policy::Limit> full = FindFull(transaction, tally)) return full;
    Increment(transaction, tally);
    Save(transaction, attempt, tally.keys, now);
    return std::nullopt;
  };
  ABSL_ASSIGN_OR_RETURN(Answer answer, database_.Transact(reserve));
  return answer;
}

absl::StatusOr<bool> Counters::GiveBack(Attempt attempt, absl::Time now) {
  return database_.Transact([&](Transaction& transaction) {
    const Reservation reservation = LockReservation(transaction, attempt.job_id);
    if (attempt.number < reservation.attempt) return false;
    Save(transaction, attempt, {}, now);
    if (reservation.counters.empty()) return false;
    Lock(transaction, reservation.counters);
    transaction.Execute("UPDATE counters SET used = used - 1 WHERE key = ANY($1) AND used > 0",
                        {reservation.counters});
    return true;
  });
}

absl::StatusOr<bool> Counters::DeleteExpired(absl::Time now) {
  return database_.Transact([&](Transaction& transaction) {
    const int64_t counters = transaction.Execute(R"(
        DELETE FROM counters WHERE key = ANY(ARRAY(
          SELECT key FROM counters WHERE expires_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED)))",
                                                 {now, kRowsPerSweep});
    const int64_t reservations = transaction.Execute(R"(
        DELETE FROM reservations WHERE job_id = ANY(ARRAY(
          SELECT job_id FROM reservations WHERE expires_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED)))",
                                                     {now, kRowsPerSweep});
    return std::max(counters, reservations) == kRowsPerSweep;
  });
}

}  // namespace tollbox::iam
