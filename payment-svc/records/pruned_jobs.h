#pragma once

#include <string>
#include <vector>

#include "common/postgres/transaction.h"

// What is remembered of the paid jobs that were pruned: enough to refuse their payments, and for
// the audit to expect their entries and their transfers.
namespace tollbox::payment::pruned_jobs {

// Puts that in the place of these paid payments and draws, and of the draws' debts.
void Replace(postgres::Transaction& sql, const std::vector<std::string>& charge_ids);

// REQUIRES: `job_id` is a UUID.
bool HasJob(postgres::Transaction& sql, const std::string& job_id);
bool HasPayment(postgres::Transaction& sql, const std::string& payment_id);

}  // namespace tollbox::payment::pruned_jobs
