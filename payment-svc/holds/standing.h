#pragma once

#include <string>

#include "payment-svc/holds/payment.h"

// How far a payer can be trusted with one more job.
namespace tollbox::payment {

enum class Cover {
  kEnough,
  // It hangs on payments that are on their way, which the balance may already reflect.
  kInDoubt,
  kShort,
};

// Weighs the claim and the payer's holds for other jobs against the balance.
Cover CoverOf(postgres::Transaction& sql, const Claim& claim, const Funds& funds,
              const std::string& job_id);

// True for a payer who left a job unpaid in the last day, and for one who has never paid while
// more than `failure_budget` jobs were left unpaid in the last hour.
bool MustPayFirst(postgres::Transaction& sql, const std::string& payer, int64_t failure_budget,
                  absl::Time now);

}  // namespace tollbox::payment
