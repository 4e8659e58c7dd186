#pragma once

#include <string>
#include <vector>

#include "payment-svc/holds/holds.h"

namespace tollbox::payment {

// The rows that a transaction's orders make, kept so that one statement writes all of a table's.
// The orders must outlive it.
class Filing {
 public:
  void AddJob(const Order& order, const std::string& job_id);
  // With its idempotency key. A released claim may come back signed anew, and is then replaced.
  void AddClaim(const Order& order, const std::string& job_id, State state, int64_t checked_block);

  void Write(postgres::Transaction& sql, absl::Time now, absl::Duration lease) const;

 private:
  struct Filed {
    const Order* order;
    std::string job_id;
    State state = State::kHeld;
    int64_t checked_block = 0;
  };

  void WriteJobs(postgres::Transaction& sql, absl::Time now, absl::Duration lease) const;
  void WriteClaims(postgres::Transaction& sql) const;
  void WriteKeys(postgres::Transaction& sql) const;

  std::vector<Filed> jobs_, claims_, keys_;
};

}  // namespace tollbox::payment
