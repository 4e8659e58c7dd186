#include "payment-svc/holds/standing.h"

#include "common/postgres/column.h"

namespace tollbox::payment {

using postgres::Column;

Cover Standing::CoverOf(int64_t left) const {
  if (left >= promised_at_most) return Cover::kEnough;
  return left >= promised_at_least ? Cover::kInDoubt : Cover::kShort;
}

const Standing& Standings::Of(const Claim& claim, const Funds& funds, const std::string& job_id,
                              absl::Time now) {
  if (read_.empty()) Read(job_id, now);
  return read_.at({claim.payer, claim.rail, funds.block});
}

void Standings::Read(const std::string& job_id, absl::Time now) {
  std::vector<const Asking*> funded;
  for (const Asking& asking : askings_) {
    if (asking.funds && !asking.funds->unusable) funded.push_back(&asking);
  }
  // Each half of the union has an index by payer. Joined by OR, they would read every payment.
  for (const postgres::Row& row : sql_.Query(
           R"(
      WITH faults AS MATERIALIZED (
        SELECT payer, payer_fault_at FROM payments
        WHERE payer_fault_at > $5::timestamptz - interval '1 day')
      SELECT asked.*, promised.*,
             asked.payer IN (SELECT payer FROM faults)
             OR ((SELECT count(*) FROM faults WHERE payer_fault_at > $5 - interval '1 hour') > $6
                 AND (SELECT true FROM payments WHERE payer = asked.payer AND state = 'paid'
                      AND amount > 0 ORDER BY paid_block LIMIT 1) IS NULL) AS must_pay_first
      FROM unnest($1::text[], $2::text[], $3::bigint[]) AS asked (payer, rail, block),
      LATERAL (
        SELECT sum(amount) AS at_most, sum(amount) FILTER (WHERE state <> 'sent') AS at_least
        FROM (SELECT amount, state, rail, job_id FROM payments
              WHERE payer = asked.payer AND state IN ('held', 'queued', 'sent', 'declined')
              UNION ALL
              SELECT amount, state, rail, job_id FROM payments
              WHERE payer = asked.payer AND state = 'paid' AND amount > 0
                AND paid_block > asked.block) AS open
        WHERE open.rail = asked.rail AND job_id <> $4) AS promised)",
           {Column(funded, [](const Asking* asking) { return asking->order.claim.payer; }),
            Column(funded, [](const Asking* asking) { return asking->order.claim.rail; }),
            Column(funded, [](const Asking* asking) { return asking->funds->block; }), job_id, now,
            failure_budget_})) {
    read_[{row.Text("payer"), row.Text("rail"), row.Integer("block")}] = {
        row.Integer("at_least"), row.Integer("at_most"), row.Flag("must_pay_first")};
  }
}

}  // namespace tollbox::payment
