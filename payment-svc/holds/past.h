#pragma once

#include <span>
#include <string>
#include <vector>

#include "payment-svc/holds/holds.h"

namespace tollbox::payment {

// The earlier jobs that an order may be repeating.
struct Past {
  // One for each order. It stays true only while their payers are locked.
  static std::vector<Past> Of(postgres::Transaction& sql, std::span<const Order> orders,
                              absl::Time now);

  bool empty() const { return !claim_is_known && keyed_job.empty() && twin.empty(); }

  bool claim_is_known = false;
  // The job of its idempotency key.
  std::string keyed_job;
  // The same request from this payer, whose reply is lost or may be about to be. Stock clients
  // retry by signing afresh, and that must not buy the job twice. An order with a key of its own
  // has none.
  std::string twin;
  bool twin_is_at_work = false;
};

}  // namespace tollbox::payment
