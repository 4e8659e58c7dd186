#include "iam-svc/limits/reservation.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/postgres/column.h"
#include "iam-svc/store/rows.h"
#include "libs/json/json.h"

namespace tollbox::iam {
namespace {

using postgres::Column;
using postgres::Row;

// A counter outlives its window, for replicas whose clocks are behind.
constexpr absl::Duration kCounterGrace = absl::Hours(1);
// A job that is tried again later than this counts again.
constexpr absl::Duration kReservationLifetime = absl::Hours(24);

}  // namespace

CounterTable::CounterTable(postgres::Transaction& transaction,
                           const std::vector<std::string>& job_ids, absl::Time now)
    : transaction_(transaction), now_(now) {
  Lock(transaction, Column(job_ids, [](const std::string& id) { return "job " + id; }));
  for (const std::string& id : job_ids) shares_.try_emplace(id);
  for (const Row& row : transaction.Query(R"(
           SELECT job_id, attempt, cancelled, key, amount
           FROM reservations LEFT JOIN unnest(counters, amounts) AS taken (key, amount) ON true
           WHERE job_id = ANY($1))",
                                          {job_ids})) {
    Share& share = shares_[row.Text("job_id")];
    share.latest_attempt = row.Integer("attempt");
    share.held = !row.Flag("cancelled");
    if (row.IsNull("key")) continue;
    share.counters.push_back(row.Text("key"));
    share.amounts.push_back(row.Integer("amount"));
  }
}

void CounterTable::LockCounters(const std::vector<std::string>& keys) {
  if (keys.empty()) return;
  for (const std::string& key : keys) counters_.try_emplace(key);
  const std::vector distinct(std::from_range, std::views::keys(counters_));
  Lock(transaction_, distinct);
  for (const Row& row :
       transaction_.Query("SELECT * FROM counters WHERE key = ANY($1)", {distinct})) {
    counters_[row.Text("key")] = {row.Integer("used"), row.Time("expires_at")};
  }
}

void CounterTable::Add(const std::string& key, int64_t amount, absl::Time window_end) {
  Counter& counter = counters_.at(key);
  counter = {counter.used + amount, window_end + kCounterGrace, /*changed=*/true};
}

void CounterTable::Subtract(const std::string& key, int64_t amount) {
  Counter& counter = counters_.at(key);
  // It may have been swept.
  if (counter.used == 0) return;
  counter.used = std::max<int64_t>(counter.used - amount, 0);
  counter.changed = true;
}

void CounterTable::Write() const {
  WriteCounters();
  WriteShares();
}

void CounterTable::WriteCounters() const {
  std::vector<std::string> keys;
  std::vector<int64_t> used;
  std::vector<absl::Time> expiries;
  for (const auto& [key, counter] : counters_) {
    if (!counter.changed) continue;
    keys.push_back(key);
    used.push_back(counter.used);
    expiries.push_back(counter.expires_at);
  }
  if (keys.empty()) return;
  transaction_.Execute(R"(
      INSERT INTO counters (key, used, expires_at)
      SELECT * FROM unnest($1::text[], $2::bigint[], $3::timestamptz[])
      ON CONFLICT (key) DO UPDATE SET used = excluded.used)",
                       {keys, used, expiries});
}

void CounterTable::WriteShares() const {
  std::vector<std::string> job_ids, counters;
  std::vector<int64_t> attempts, held, amounts, firsts, lasts;
  for (const auto& [job_id, share] : shares_) {
    if (!share.changed) continue;
    job_ids.push_back(job_id);
    attempts.push_back(share.latest_attempt);
    held.push_back(share.held ? 1 : 0);
    firsts.push_back(std::ssize(counters) + 1);
    counters.append_range(share.counters);
    amounts.append_range(share.amounts);
    lasts.push_back(std::ssize(counters));
  }
  if (job_ids.empty()) return;
  // The jobs' lists are joined, since an array cannot hold arrays of different lengths.
  transaction_.Execute(
      R"(
      INSERT INTO reservations (job_id, attempt, cancelled, counters, amounts, expires_at)
      SELECT job_id, attempt, NOT held, ($6::text[])[first:last], ($7::bigint[])[first:last], $8
      FROM unnest($1::text[], $2::int[], $3::bool[], $4::int[], $5::int[])
           AS shares (job_id, attempt, held, first, last)
      ON CONFLICT (job_id) DO UPDATE
      SET (attempt, cancelled, counters, amounts, expires_at) =
          (excluded.attempt, excluded.cancelled, excluded.counters, excluded.amounts, $8))",
      {job_ids, attempts, held, firsts, lasts, counters, amounts, now_ + kReservationLifetime});
}

bool CounterTable::DeleteExpired(postgres::Transaction& transaction, absl::Time now) {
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

std::string Count::KeyAt(absl::Time now) const {
  return json::Write(
      json::Array{subject, limit.counter, absl::ToUnixSeconds(limit.WindowEnd(now))});
}

const Count* Reservation::FindFull(std::span<const Count> counts) const {
  if (share_.held) return nullptr;
  const absl::Time now = table_.now();
  const Count* full = nullptr;
  for (const Count& count : counts) {
    const policy::Limit& limit = count.limit;
    if (count.amount == 0 || count.amount <= limit.max - table_.Used(count.KeyAt(now))) continue;
    if (full == nullptr || limit.WindowEnd(now) > full->limit.WindowEnd(now)) full = &count;
  }
  return full;
}

void Reservation::Take(std::span<const Count> counts) {
  if (!std::exchange(share_.held, true)) {
    for (const Count& count : counts) {
      share_.counters.push_back(count.KeyAt(table_.now()));
      share_.amounts.push_back(count.amount);
      table_.Add(share_.counters.back(), count.amount, count.limit.WindowEnd(table_.now()));
    }
  }
  if (attempt_.number > share_.latest_attempt) Save();
}

bool Reservation::GiveBack() {
  if (attempt_.number < share_.latest_attempt) return false;
  table_.LockCounters(share_.counters);
  for (size_t i = 0; i < share_.counters.size(); ++i) {
    table_.Subtract(share_.counters[i], share_.amounts[i]);
  }
  share_.counters.clear();
  share_.amounts.clear();
  Save();
  return std::exchange(share_.held, false);
}

void Reservation::Save() {
  share_.latest_attempt = attempt_.number;
  share_.changed = true;
}

}  // namespace tollbox::iam
