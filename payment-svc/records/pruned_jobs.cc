#include "payment-svc/records/pruned_jobs.h"

namespace tollbox::payment::pruned_jobs {

void Replace(postgres::Transaction& sql, const std::vector<std::string>& charge_ids) {
  sql.Execute(R"(
      WITH gone AS (DELETE FROM payments WHERE id = ANY($1) RETURNING *),
      searched AS (
        INSERT INTO pruned_rails SELECT rail, min(checked_block) FROM gone GROUP BY 1
        ON CONFLICT (rail) DO UPDATE
        SET first_block = least(pruned_rails.first_block, excluded.first_block))
      INSERT INTO pruned_jobs SELECT job_id, sha256(convert_to(id, 'UTF8')), reference FROM gone)",
              {charge_ids});
  sql.Execute(R"(
      WITH gone AS (DELETE FROM debts WHERE payment_id = ANY($1) RETURNING transaction_id, amount)
      UPDATE redemptions SET pruned = pruned + total
      FROM (SELECT transaction_id, sum(amount) AS total FROM gone GROUP BY 1) AS sums
      WHERE redemptions.transaction_id = sums.transaction_id)",
              {charge_ids});
  sql.Execute(R"(
      WITH gone AS (DELETE FROM draws WHERE id = ANY($1) RETURNING job_id, account_id, amount),
      noted AS (INSERT INTO pruned_jobs SELECT job_id FROM gone)
      UPDATE accounts SET pruned = pruned + total
      FROM (SELECT account_id, sum(amount) AS total FROM gone GROUP BY 1) AS sums
      WHERE id = account_id)",
              {charge_ids});
}

bool HasJob(postgres::Transaction& sql, const std::string& job_id) {
  return sql.QueryOne("SELECT FROM pruned_jobs WHERE job_id = $1", {job_id}).has_value();
}

bool HasPayment(postgres::Transaction& sql, const std::string& payment_id) {
  return sql
      .QueryOne("SELECT FROM pruned_jobs WHERE payment_digest = sha256(convert_to($1, 'UTF8'))",
                {payment_id})
      .has_value();
}

}  // namespace tollbox::payment::pruned_jobs
