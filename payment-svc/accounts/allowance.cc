#include "payment-svc/accounts/allowance.h"

#include "payment-svc/holds/lock.h"

namespace tollbox::payment {
namespace {

using postgres::Row;
using postgres::Transaction;

// Calls stop this long before a delegation expires, so that the last can finish and be redeemed.
constexpr absl::Duration kLastCall = absl::Minutes(5);

}  // namespace

Allowance Allowance::FromRow(const Row& row) {
  return {.id = row.Text("id"),
          .rail = row.Text("rail"),
          .delegate = row.Text("delegate"),
          .wallet = row.Text("wallet"),
          .delegation_hash = row.Text("delegation_hash"),
          .context = row.Bytes("context"),
          .daily_limit = row.Integer("daily_limit"),
          .starts = row.Time("starts_at"),
          .expires = row.IsNull("expires_at") ? absl::InfiniteFuture() : row.Time("expires_at"),
          .seen = {.block = row.Integer("block"),
                   .time = row.Time("block_time"),
                   .redeemable = row.Flag("redeemable"),
                   .available = row.Integer("available"),
                   .wallet_balance = row.Integer("wallet_balance")},
          .urgent = row.Flag("urgent"),
          .retry_at = row.Time("retry_at")};
}

Allowance Allowance::Get(Transaction& sql, const std::string& id) {
  return FromRow(sql.QueryOne("SELECT * FROM allowances WHERE id = $1", {id}).value());
}

absl::Time Allowance::DayEnd(absl::Time time) const {
  return starts + absl::Floor(time - starts, kDay) + kDay;
}

int64_t Allowance::Available(absl::Time now) const {
  return ChainTime(now) < DayEnd(seen.time) ? seen.available : daily_limit;
}

Position Position::Of(Transaction& sql, const Allowance& allowance, const AllowanceRules& rules,
                      absl::Time now, const std::string& job_id) {
  // All that the sighting does not reflect. Debt from an earlier day is among it, since the chain
  // will count it against the day on which it is redeemed.
  const Row drawn = *sql.QueryOne(
      R"(
      WITH siblings AS (SELECT id FROM allowances WHERE rail = $2 AND wallet = $3),
      draws AS (
        SELECT allowance_id, amount, paid_block, true AS charged
        FROM siblings JOIN debts ON allowance_id = siblings.id
        WHERE paid_block IS NULL OR paid_block > $4
        UNION ALL
        SELECT account_id, amount, NULL, false
        FROM siblings JOIN payments ON account_id = siblings.id
        WHERE state = 'held' AND job_id::text <> $5)
      SELECT sum(amount) FILTER (WHERE allowance_id = $1) AS of_limit,
             sum(amount) AS of_wallet,
             sum(amount) FILTER (WHERE paid_block IS NULL) AS of_cap,
             sum(amount) FILTER (WHERE allowance_id = $1 AND charged AND paid_block IS NULL) AS owed
      FROM draws)",
      {allowance.id, allowance.rail, allowance.wallet, allowance.seen.block, job_id});
  const absl::Time chain_time = allowance.ChainTime(now);
  return {.active = allowance.rail == rules.rail && allowance.delegate == rules.delegate &&
                    allowance.seen.redeemable && chain_time + kLastCall < allowance.expires,
          .left_today = allowance.Available(now) - drawn.Integer("of_limit"),
          .left_in_wallet = allowance.seen.wallet_balance - drawn.Integer("of_wallet"),
          .left_under_cap = rules.max_debt - drawn.Integer("of_cap"),
          .owed = drawn.Integer("owed"),
          .refills_at = allowance.DayEnd(chain_time)};
}

void LockWallet(Transaction& sql, const std::string& wallet) { Lock(sql, "debtor:" + wallet); }

void AskForLook(Transaction& sql, const std::string& allowance_id) {
  sql.Execute(R"(
      UPDATE allowances SET due_at = least(due_at, checked_at + interval '2 seconds')
      WHERE id = $1)",
              {allowance_id});
}

void AskForRedemption(Transaction& sql, const Allowance& allowance, absl::Time now) {
  sql.Execute(R"(
      UPDATE allowances SET urgent = true, due_at = $3
      WHERE rail = $1 AND wallet = $2 AND redeemable AND NOT urgent)",
              {allowance.rail, allowance.wallet, now});
}

void AddDebt(Transaction& sql, const Payment& draw, absl::Time now) {
  sql.Execute(
      "INSERT INTO debts (payment_id, allowance_id, amount, created_at) VALUES ($1, $2, $3, $4)",
      {draw.claim.id, draw.claim.account_id, draw.claim.terms.amount(), now});
  AskForLook(sql, draw.claim.account_id);
}

}  // namespace tollbox::payment
