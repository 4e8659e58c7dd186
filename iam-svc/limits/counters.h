#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/postgres/database.h"
#include "libs/policy/policy.h"

namespace tollbox::iam {

struct Attempt {
  std::string_view job_id;
  int32_t number = 0;
};

// Counts of calls, exact however many threads and replicas share them. Calls block.
class Counters {
 public:
  explicit Counters(postgres::Database& database) : database_(database) {}

  // Counts the job against all of `subject`'s limits, unless an earlier attempt has. If any is
  // full it writes nothing, and returns the full one that will take longest to clear.
  // Aborted: this attempt or a later one was cancelled already. REQUIRES: there is a limit.
  absl::StatusOr<std::optional<policy::Limit>> Reserve(Attempt attempt, std::string_view subject,
                                                       std::span<const policy::Limit> limits,
                                                       absl::Time now);

  // Undoes the job's counts, unless a later attempt has reserved. Says whether there were any.
  // It may overtake its Reserve, which then counts nothing.
  absl::StatusOr<bool> GiveBack(Attempt attempt, absl::Time now);

  // Deletes a bounded number of rows that no longer matter, and says whether there may be more.
  absl::StatusOr<bool> DeleteExpired(absl::Time now);

 private:
  postgres::Database& database_;
};

}  // namespace tollbox::iam
