#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "iam-svc/limits/counter_table.h"
#include "libs/policy/policy.h"

namespace tollbox::iam {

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
