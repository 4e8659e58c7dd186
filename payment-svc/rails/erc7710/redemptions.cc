#include "payment-svc/rails/erc7710/redemptions.h"

#include "common/postgres/column.h"
#include "payment-svc/records/draw_store.h"

namespace tollbox::payment {
namespace {

using postgres::Row;
using postgres::Transaction;

// A debt that waits is looked at this often.
constexpr absl::Duration kWatchInterval = absl::Minutes(1);
// This close to the end of a day or of a delegation, no debt waits.
constexpr absl::Duration kClosingTime = absl::Minutes(10);
// So that a redemption's rows are written well within a statement's time.
constexpr int kMostDebtsInBatch = 20'000;

// What a wallet owes on a delegation that it revoked, it pays through its next one.
void AdoptDebts(Transaction& sql, const Allowance& heir, absl::Time now) {
  const std::vector<Row> donors = sql.Query(R"(
      SELECT * FROM allowances
      WHERE rail = $1 AND wallet = $2 AND (NOT redeemable OR delegate <> $3) AND owed > 0)",
                                            {heir.rail, heir.wallet, heir.delegate});
  for (const Allowance& donor : donors | std::views::transform(Allowance::FromRow)) {
    const Row adopted = *sql.QueryOne(R"(
        WITH adopted AS (
          UPDATE debts SET allowance_id = $1
          WHERE allowance_id = $2 AND paid_block IS NULL AND transaction_id IS NULL
          RETURNING amount)
        SELECT sum(amount) AS total FROM adopted)",
                                      {heir.id, donor.id});
    if (adopted.IsNull("total")) continue;
    sql.Execute(
        "UPDATE allowances SET handed_over = $2, handed_over_at = $3 WHERE id = $1",
        {donor.id, donor.HandedOverToday(now) + adopted.Integer("total"), donor.ChainTime(now)});
  }
}

// As many as fit, oldest first.
RedemptionBatch Gather(const std::vector<Row>& debts, int64_t most) {
  RedemptionBatch batch;
  for (const Row& debt : debts) {
    if (debt.Integer("amount") > most - batch.amount) continue;
    batch.payment_ids.push_back(debt.Text("payment_id"));
    batch.amount += debt.Integer("amount");
  }
  return batch;
}

}  // namespace

Redemptions::Redemptions(postgres::Database& database, AllowanceRules rules,
                         absl::Duration redeem_after, Clock clock)
    : database_(database),
      rules_(std::move(rules)),
      redeem_after_(redeem_after),
      clock_(std::move(clock)) {}

absl::StatusOr<std::optional<Allowance>> Redemptions::TakeDue() {
  return database_.Transact([&](Transaction& sql) -> std::optional<Allowance> {
    const absl::Time now = clock_();
    // While a redemption is on its way, we could not tell whether a balance reflects it.
    const std::optional<Row> due = sql.QueryOne(R"(
        SELECT * FROM allowances a
        WHERE rail = $1 AND delegate = $2 AND due_at <= $3 AND NOT EXISTS (
          SELECT FROM redemptions WHERE rail = a.rail AND wallet = a.wallet AND state = 'sent')
        ORDER BY due_at LIMIT 1 FOR NO KEY UPDATE)",
                                                {rules_.rail, rules_.delegate, now});
    if (!due) return std::nullopt;
    // One that owes nothing rests until it is used. A debt that is a day old is probably bad.
    sql.Execute(R"(
        UPDATE allowances SET checked_at = $2, urgent = false, due_at = (
          SELECT CASE WHEN max(created_at) > $3 THEN $4::timestamptz
                      WHEN count(*) > 0 THEN $2::timestamptz + interval '1 hour' END
          FROM debts WHERE allowance_id = $1 AND paid_block IS NULL)
        WHERE id = $1)",
                {due->Text("id"), now, now - kDay, now + std::min(kWatchInterval, redeem_after_)});
    return Allowance::FromRow(*due);
  });
}

absl::StatusOr<std::optional<RedemptionBatch>> Redemptions::Review(Allowance allowance,
                                                                   const Observation& seen) {
  allowance.seen = seen;
  return database_.Transact([&](Transaction& sql) -> std::optional<RedemptionBatch> {
    LockAllowances(sql, allowance.wallet);
    // In the order in which captures lock them, since adopting a debt changes two.
    sql.Execute(
        "SELECT FROM allowances WHERE rail = $1 AND wallet = $2 ORDER BY id FOR NO KEY UPDATE",
        {allowance.rail, allowance.wallet});
    // A node that lags has nothing to tell us.
    const int64_t stored = sql.Execute(R"(
        UPDATE allowances
        SET block = $2, block_time = $3, redeemable = $4, available = $5, wallet_balance = $6
        WHERE id = $1 AND block <= $2)",
                                       {allowance.id, seen.block, seen.time, seen.redeemable,
                                        seen.available, seen.wallet_balance});
    if (stored == 0 || !seen.redeemable) return std::nullopt;
    const absl::Time now = clock_();
    AdoptDebts(sql, allowance, now);

    const Row debt = *sql.QueryOne(R"(
        SELECT sum(amount) AS total, min(created_at) AS oldest FROM debts
        WHERE allowance_id = $1 AND paid_block IS NULL AND transaction_id IS NULL)",
                                   {allowance.id});
    if (debt.IsNull("total")) return std::nullopt;
    sql.Execute("UPDATE allowances SET due_at = coalesce(due_at, $2) WHERE id = $1",
                {allowance.id, now + std::min(kWatchInterval, redeem_after_)});
    if (!ShouldRedeem(allowance, debt.Integer("total"), debt.Time("oldest"))) return std::nullopt;
    RedemptionBatch batch = Gather(sql.Query(R"(
        SELECT payment_id, amount FROM debts
        WHERE allowance_id = $1 AND paid_block IS NULL AND transaction_id IS NULL
        ORDER BY created_at LIMIT $2)",
                                             {allowance.id, kMostDebtsInBatch}),
                                   std::min(allowance.Available(now), seen.wallet_balance));
    return batch.amount > 0 ? std::optional(std::move(batch)) : std::nullopt;
  });
}

// A redemption costs the same whatever it moves, so a debt waits for as long as that is safe.
bool Redemptions::ShouldRedeem(const Allowance& allowance, int64_t debt, absl::Time oldest) const {
  const absl::Time now = clock_();
  if (now < allowance.retry_at) return false;
  const absl::Time chain_time = allowance.ChainTime(now);
  const absl::Time closes = std::min(allowance.DayEnd(chain_time), allowance.expires);
  return allowance.urgent || now - oldest >= redeem_after_ || closes - chain_time <= kClosingTime ||
         2 * debt >= std::min(rules_.max_debt, allowance.seen.wallet_balance) ||
         debt >= allowance.Available(now);
}

absl::StatusOr<bool> Redemptions::Begin(
    const Allowance& allowance, const RedemptionBatch& batch, int64_t block,
    absl::FunctionRef<int64_t(Transaction&)> store_transaction) {
  return database_.Transact([&](Transaction& sql) {
    LockAllowances(sql, allowance.wallet);
    const std::optional<Row> taken = sql.QueryOne(
        R"(
        SELECT FROM redemptions WHERE rail = $1 AND wallet = $2 AND state = 'sent'
        UNION ALL
        SELECT FROM debts
        WHERE payment_id = ANY($3) AND (transaction_id IS NOT NULL OR allowance_id <> $4)
        UNION ALL -- A refund has lowered one of the debts.
        SELECT FROM debts WHERE payment_id = ANY($3) HAVING coalesce(sum(amount), 0) <> $5 LIMIT 1)",
        {allowance.rail, allowance.wallet, batch.payment_ids, allowance.id, batch.amount});
    if (taken) return false;
    const int64_t id = store_transaction(sql);
    sql.Execute(
        "INSERT INTO redemptions VALUES ($1, $2, $3, $4, $5, 'sent', $6, $7)",
        {id, allowance.id, allowance.rail, allowance.wallet, batch.amount, block, clock_()});
    sql.Execute("UPDATE debts SET transaction_id = $2 WHERE payment_id = ANY($1)",
                {batch.payment_ids, id});
    return true;
  });
}

absl::StatusOr<std::vector<Redemption>> Redemptions::UnderWay() {
  return database_.Transact([&](Transaction& sql) {
    std::vector<Redemption> sent;
    for (const Row& row : sql.Query(R"(
        SELECT * FROM redemptions WHERE rail = $1 AND (state = 'sent' OR state = 'stranded')
        ORDER BY transaction_id)",
                                    {rules_.rail})) {
      sent.push_back({.transaction_id = row.Integer("transaction_id"),
                      .wallet = row.Text("wallet"),
                      .amount = row.Integer("amount"),
                      .sent_block = row.Integer("sent_block"),
                      .sent_at = row.Time("sent_at"),
                      .stranded = row.Text("state") == "stranded"});
    }
    return sent;
  });
}

absl::Status Redemptions::RecordStranded(const Redemption& redemption) {
  return database_.Transact([&](Transaction& sql) {
    sql.Execute(
        "UPDATE redemptions SET state = 'stranded' WHERE transaction_id = $1 AND state = 'sent'",
        {redemption.transaction_id});
  });
}

absl::StatusOr<bool> Redemptions::RecordArrival(const Redemption& redemption,
                                                const Arrived& arrived) {
  return database_.Transact([&](Transaction& sql) {
    LockAllowances(sql, redemption.wallet);
    const std::optional<Row> redeemed =
        sql.QueryOne(R"(
        UPDATE redemptions SET state = 'paid', reference = $2
        WHERE transaction_id = $1 AND state IN ('sent', 'stranded') RETURNING allowance_id)",
                     {redemption.transaction_id, arrived.reference});
    if (!redeemed) return false;
    const std::vector<Row> cleared =
        sql.Query("SELECT payment_id FROM debts WHERE transaction_id = $1 AND paid_block IS NULL",
                  {redemption.transaction_id});
    const auto id = [](const Row& debt) { return debt.Text("payment_id"); };
    draw_store::Settle(sql, postgres::Column(cleared, id), arrived.reference);
    // Last, since both lock the allowance's row, for which its captures wait.
    sql.Execute("UPDATE debts SET paid_block = $2 WHERE transaction_id = $1 AND paid_block IS NULL",
                {redemption.transaction_id, arrived.block});
    sql.Execute(
        "UPDATE allowances SET failures = 0, retry_at = NULL, urgent = false, due_at = $2 WHERE id "
        "= $1",
        {redeemed->Text("allowance_id"), clock_()});
    return true;
  });
}

absl::StatusOr<bool> Redemptions::RecordFailure(const Redemption& redemption) {
  return database_.Transact([&](Transaction& sql) {
    LockAllowances(sql, redemption.wallet);
    // If the gas key has changed, another of the wallet's allowances must adopt the debts.
    sql.Execute(
        "UPDATE allowances SET due_at = $3 WHERE rail = $1 AND wallet = $2 AND due_at IS NULL",
        {rules_.rail, redemption.wallet, clock_()});
    // Each failure burns our gas, so the wait doubles.
    return sql.Execute(R"(
        WITH failed AS (
          UPDATE redemptions SET state = 'failed'
          WHERE transaction_id = $1 AND state IN ('sent', 'stranded') RETURNING allowance_id),
        owed_again AS (
          UPDATE debts SET transaction_id = NULL FROM failed
          WHERE transaction_id = $1 AND paid_block IS NULL)
        UPDATE allowances
        SET failures = failures + 1, due_at = $2,
            retry_at = $2::timestamptz + interval '10 seconds' * power(2, least(failures, 20))
        FROM failed WHERE id = allowance_id)",
                       {redemption.transaction_id, clock_()}) > 0;
  });
}

}  // namespace tollbox::payment
