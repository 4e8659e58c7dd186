#include "payment-svc/holds/standing.h"

namespace tollbox::payment {

Cover CoverOf(postgres::Transaction& sql, const Claim& claim, const Funds& funds,
              const std::string& job_id) {
  const postgres::Row promised = *sql.QueryOne(R"(
      SELECT sum(amount) AS at_most, sum(amount) FILTER (WHERE state <> 'sent') AS at_least
      FROM payments
      WHERE payer = $1 AND rail = $2 AND job_id <> $3
        AND (state IN ('held', 'queued', 'sent', 'declined')
             OR (state = 'paid' AND amount > 0 AND paid_block > $4)))",
                                               {claim.payer, claim.rail, job_id, funds.block});
  const int64_t left = funds.balance - claim.terms.amount();
  if (left >= promised.Integer("at_most")) return Cover::kEnough;
  return left >= promised.Integer("at_least") ? Cover::kInDoubt : Cover::kShort;
}

bool MustPayFirst(postgres::Transaction& sql, const std::string& payer, int64_t failure_budget,
                  absl::Time now) {
  const postgres::Row record = *sql.QueryOne(R"(
      SELECT count(*) FILTER (WHERE payer = $1) AS own,
             count(*) FILTER (WHERE payer_fault_at > $2::timestamptz - interval '1 hour') AS overall,
             EXISTS (SELECT FROM payments WHERE payer = $1 AND state = 'paid' AND amount > 0) AS has_paid
      FROM payments WHERE payer_fault_at > $2::timestamptz - interval '1 day')",
                                             {payer, now});
  return record.Integer("own") > 0 ||
         (record.Integer("overall") > failure_budget && !record.Flag("has_paid"));
}

}  // namespace tollbox::payment
