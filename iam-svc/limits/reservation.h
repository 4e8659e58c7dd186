#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/postgres/transaction.h"
#include "libs/policy/policy.h"

namespace tollbox::iam {

// Rows of `reservations` and `counters`, locked until the transaction ends. That makes counts
// exact, however many threads and replicas share them. They change in memory, so that any number
// of jobs take a few statements.
class CounterTable {
 public:
  // What one job was counted against.
  struct Share {
    int64_t latest_attempt = INT64_MIN;
    bool held = false;
    std::vector<std::string> counters;
    std::vector<int64_t> amounts;
    bool changed = false;
  };

  // Locks and reads these jobs' shares.
  CounterTable(postgres::Transaction& transaction, const std::vector<std::string>& job_ids,
               absl::Time now);
  // At most once, for every counter that will be used.
  void LockCounters(const std::vector<std::string>& keys);

  absl::Time now() const { return now_; }
  Share& ShareOf(std::string_view job_id) { return shares_.at(std::string(job_id)); }
  int64_t Used(const std::string& key) const { return counters_.at(key).used; }
  void Add(const std::string& key, int64_t amount, absl::Time window_end);
  void Subtract(const std::string& key, int64_t amount);

  void Write() const;

  // Deletes a bounded number of rows that no longer matter, and says whether there may be more.
  static bool DeleteExpired(postgres::Transaction& transaction, absl::Time now);

 private:
  struct Counter {
    int64_t used = 0;
    absl::Time expires_at;
    bool changed = false;
  };

  void WriteCounters() const;
  void WriteShares() const;

  postgres::Transaction& transaction_;
  const absl::Time now_;
  std::map<std::string, Share> shares_;
  std::map<std::string, Counter> counters_;
};

struct Attempt {
  std::string_view job_id;
  int32_t number = 0;
};

// What a call adds to one subject's count.
struct Count {
  // Names its counter, for the window that holds `now`.
  std::string KeyAt(absl::Time now) const;

  policy::Limit limit;
  std::string subject;
  int64_t amount = 0;
};

// One attempt's dealings with its job's share of the counters.
class Reservation {
 public:
  Reservation(CounterTable& table, Attempt attempt)
      : table_(table), share_(table.ShareOf(attempt.job_id)), attempt_(attempt) {}

  // This attempt or a later one was cancelled already, so it must not run.
  bool IsCancelled() const { return !share_.held && attempt_.number <= share_.latest_attempt; }

  // The full counter that will take longest to clear. Null if all have room, or if an earlier
  // attempt has counted the job. REQUIRES: the table has locked them.
  const Count* FindFull(std::span<const Count> counts) const;
  // Counts the job, unless an earlier attempt has. REQUIRES: FindFull gave null for these.
  void Take(std::span<const Count> counts);
  // Locks and undoes the job's counts, and says whether it was held. Once a later attempt has taken
  // over, it does nothing. It may overtake its own attempt's Take, which is then cancelled.
  bool GiveBack();

 private:
  void Save();

  CounterTable& table_;
  CounterTable::Share& share_;
  const Attempt attempt_;
};

}  // namespace tollbox::iam
