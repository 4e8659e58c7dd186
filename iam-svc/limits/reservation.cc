#include "iam-svc/limits/reservation.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>

#include "iam-svc/rows.h"
#include "libs/json/json.h"

namespace tollbox::iam {
namespace {

using postgres::Row;

// A counter outlives its window, for replicas whose clocks are behind.
constexpr absl::Duration kCounterGrace = absl::Hours(1);
// A job that is tried again later than this counts again.
constexpr absl::Duration kReservationLifetime = absl::Hours(24);

}  // namespace

Reservation::Reservation(postgres::Transaction& transaction, Attempt attempt, absl::Time now)
    : transaction_(transaction), attempt_(attempt), now_(now) {
  Lock(transaction, {absl::StrCat("job ", attempt.job_id)});
  for (const Row& row : transaction.Query(R"(
           SELECT attempt, cancelled, key, amount
           FROM reservations LEFT JOIN unnest(counters, amounts) AS taken (key, amount) ON true
           WHERE job_id = $1)",
                                          {attempt.job_id})) {
    latest_attempt_ = row.Integer("attempt");
    held_ = !row.Flag("cancelled");
    if (row.IsNull("key")) continue;
    counters_.push_back(row.Text("key"));
    amounts_.push_back(row.Integer("amount"));
  }
}

const Count* Reservation::FindFull(std::span<const Count> counts) {
  if (held_ || counts.empty()) return nullptr;
  std::vector<std::string> keys;
  for (const Count& count : counts) keys.push_back(KeyOf(count));
  Lock(transaction_, keys);
  std::map<std::string, int64_t> used;
  for (const Row& row :
       transaction_.Query("SELECT key, used FROM counters WHERE key = ANY($1)", {keys})) {
    used[row.Text("key")] = row.Integer("used");
  }
  const Count* full = nullptr;
  for (size_t i = 0; i < counts.size(); ++i) {
    const policy::Limit& limit = counts[i].limit;
    if (counts[i].amount == 0 || counts[i].amount <= limit.max - used[keys[i]]) continue;
    if (full == nullptr || limit.WindowEnd(now_) > full->limit.WindowEnd(now_)) full = &counts[i];
  }
  return full;
}

void Reservation::Take(std::span<const Count> counts) {
  if (!held_ && !counts.empty()) {
    std::vector<int64_t> expiries;
    for (const Count& count : counts) {
      counters_.push_back(KeyOf(count));
      amounts_.push_back(count.amount);
      expiries.push_back(absl::ToUnixSeconds(count.limit.WindowEnd(now_) + kCounterGrace));
    }
    transaction_.Execute(R"(
        INSERT INTO counters (key, used, expires_at)
        SELECT key, amount, to_timestamp(expiry)
        FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS taken (key, amount, expiry)
        ON CONFLICT (key) DO UPDATE SET used = counters.used + excluded.used)",
                         {counters_, amounts_, expiries});
  }
  held_ = true;
  if (attempt_.number > latest_attempt_) Save();
}

bool Reservation::GiveBack() {
  if (attempt_.number < latest_attempt_) return false;
  if (!counters_.empty()) {
    Lock(transaction_, counters_);
    transaction_.Execute(R"(
        UPDATE counters SET used = greatest(used - amount, 0)
        FROM unnest($1::text[], $2::bigint[]) AS taken (key, amount)
        WHERE counters.key = taken.key)",
                         {counters_, amounts_});
  }
  counters_.clear();
  amounts_.clear();
  const bool was_held = std::exchange(held_, false);
  Save();
  return was_held;
}

bool Reservation::DeleteExpired(postgres::Transaction& transaction, absl::Time now) {
  const int64_t counters = transaction.Execute(R"(
      DELETE FROM counters WHERE key = ANY(ARRAY(
        SELECT key FROM counters WHERE expires_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED)))",
                                               {now, kRowsPerSweep});
  const int64_t reservations = transaction.Execute(R"(
      DELETE FROM reservations WHERE job_id = ANY(ARRAY(
        SELECT job_id FROM reservations WHERE expires_at <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED)))",
                                                   {now, kRowsPerSweep});
  return std::max(counters, reservations) == kRowsPerSweep;
}

std::string Reservation::KeyOf(const Count& count) const {
  return json::Write(json::Array{count.subject, count.limit.counter,
                                 absl::ToUnixSeconds(count.limit.WindowEnd(now_))});
}

void Reservation::Save() {
  transaction_.Execute(
      R"(INSERT INTO reservations (job_id, attempt, cancelled, counters, amounts, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (job_id) DO UPDATE
         SET attempt = $2, cancelled = $3, counters = $4, amounts = $5, expires_at = $6)",
      {attempt_.job_id, attempt_.number, !held_, counters_, amounts_, now_ + kReservationLifetime});
}

}  // namespace tollbox::iam
