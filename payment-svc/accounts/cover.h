#pragma once

#include <optional>
#include <string>

#include "payment-svc/holds/holds.h"

namespace tollbox::payment {

// Why the order's account cannot pay for this job now: a refusal, or Busy while its wallet's debt
// is being redeemed. Nothing if it can. REQUIRES: the lock on the order's payer is held.
std::optional<Verdict> ObstacleToDraw(postgres::Transaction& sql, const Order& order,
                                      const std::string& job_id, const AllowanceRules& rules,
                                      absl::Time now);

// Why no credit can be added to that account. Nothing if it can.
std::optional<Problem> ObstacleToTopUp(postgres::Transaction& sql, const std::string& account_id);

// For a key that names an account which we do not have.
Problem NoSuchAccount();

}  // namespace tollbox::payment
