#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/postgres/transaction.h"
#include "libs/policy/policy.h"

namespace tollbox::iam {

struct Attempt {
  std::string_view job_id;
  int32_t number = 0;
};

// What a call adds to one subject's count.
struct Count {
  policy::Limit limit;
  std::string subject;
  int64_t amount = 0;
};

// One job's share of the counters, locked until the transaction ends. That makes counts exact,
// however many threads and replicas share them.
class Reservation {
 public:
  Reservation(postgres::Transaction& transaction, Attempt attempt, absl::Time now);

  // This attempt or a later one was cancelled already, so it must not run.
  bool IsCancelled() const { return !held_ && attempt_.number <= latest_attempt_; }

  // Locks the counters, and gives the full one that will take longest to clear. Null if all have
  // room, or if an earlier attempt has counted the job.
  const Count* FindFull(std::span<const Count> counts);
  // Counts the job, unless an earlier attempt has. REQUIRES: FindFull gave null for these.
  void Take(std::span<const Count> counts);
  // Undoes the job's counts, and says whether it was held. Once a later attempt has taken over,
  // it does nothing. It may overtake its own attempt's Take, which is then cancelled.
  bool GiveBack();

  // Deletes a bounded number of rows that no longer matter, and says whether there may be more.
  static bool DeleteExpired(postgres::Transaction& transaction, absl::Time now);

 private:
  std::string KeyOf(const Count& count) const;
  void Save();

  postgres::Transaction& transaction_;
  const Attempt attempt_;
  const absl::Time now_;
  int64_t latest_attempt_ = INT64_MIN;
  bool held_ = false;
  std::vector<std::string> counters_;
  std::vector<int64_t> amounts_;
};

}  // namespace tollbox::iam
