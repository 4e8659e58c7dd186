#include "payment-svc/accounts/allowance.h"

#include "common/postgres/column.h"
#include "payment-svc/records/lock.h"

namespace tollbox::payment {
namespace {

using postgres::Column;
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
          .retry_at = row.Time("retry_at"),
          .owed = row.Integer("owed"),
          .handed_over = row.Integer("handed_over"),
          .handed_over_at = row.Time("handed_over_at")};
}

absl::Time Allowance::DayEnd(absl::Time time) const {
  return starts + absl::Floor(time - starts, kDay) + kDay;
}

int64_t Allowance::Available(absl::Time now) const {
  return ChainTime(now) < DayEnd(seen.time) ? seen.available : daily_limit;
}

int64_t Allowance::HandedOverToday(absl::Time now) const {
  return ChainTime(now) < DayEnd(handed_over_at) ? handed_over : 0;
}

std::map<std::string, Position> Position::Of(Transaction& sql, const std::vector<std::string>& ids,
                                             const AllowanceRules& rules, absl::Time now,
                                             const std::string& job_id) {
  std::map<std::string, Position> positions;
  // All that the observation does not reflect. Debt from an earlier day is among it, since the
  // chain will count it against the day on which it is redeemed. What our change of gas key has
  // stranded does not count against the wallet's cap.
  for (const Row& row : sql.Query(R"(
      SELECT own.*, drawn.* FROM allowances AS own, LATERAL (
        SELECT sum(unpaid + redeemed) FILTER (WHERE id = own.id) AS of_limit,
               sum(unpaid + redeemed) AS of_wallet, sum(unpaid - stranded) AS of_cap
        FROM (
          SELECT id,
                 owed + (SELECT coalesce(sum(amount), 0) FROM draws
                         WHERE account_id = sibling.id AND state = 'held' AND job_id::text <> $2)
                   AS unpaid,
                 (SELECT coalesce(sum(amount), 0) FROM debts
                  WHERE allowance_id = sibling.id AND paid_block > own.block) AS redeemed,
                 (SELECT coalesce(sum(amount), 0) FROM redemptions
                  WHERE allowance_id = sibling.id AND state = 'stranded') AS stranded
          FROM allowances AS sibling WHERE rail = own.rail AND wallet = own.wallet
          OFFSET 0) AS siblings) AS drawn
      WHERE own.id = ANY($1))",
                                  {ids, job_id})) {
    const Allowance allowance = Allowance::FromRow(row);
    const absl::Time chain_time = allowance.ChainTime(now);
    positions[allowance.id] = {
        .allowance = allowance,
        .active = allowance.rail == rules.rail && allowance.delegate == rules.delegate &&
                  allowance.seen.redeemable && chain_time + kLastCall < allowance.expires,
        .left_today =
            allowance.Available(now) - allowance.HandedOverToday(now) - row.Integer("of_limit"),
        .left_in_wallet = allowance.seen.wallet_balance - row.Integer("of_wallet"),
        .left_under_cap = rules.max_debt - row.Integer("of_cap"),
        .refills_at = allowance.DayEnd(chain_time)};
  }
  return positions;
}

std::string LockOfWallet(const std::string& wallet) { return "debtor:" + wallet; }

void LockAllowances(Transaction& sql, const std::string& wallet) {
  Lock(sql, {"allowances:" + wallet});
}

void AskForLook(Transaction& sql, const std::vector<std::string>& ids) {
  sql.Execute(R"(
      UPDATE allowances SET due_at = checked_at + interval '2 seconds' WHERE id = ANY(ARRAY(
        SELECT id FROM allowances
        WHERE id = ANY($1) AND coalesce(due_at > checked_at + interval '2 seconds', true)
        FOR NO KEY UPDATE SKIP LOCKED)))",
              {ids});
}

void AskForRedemption(Transaction& sql, const Allowance& allowance, absl::Time now) {
  sql.Execute(R"(
      UPDATE allowances SET urgent = true, due_at = $3 WHERE id = ANY(ARRAY(
        SELECT id FROM allowances WHERE rail = $1 AND wallet = $2 AND redeemable AND NOT urgent
        FOR NO KEY UPDATE SKIP LOCKED)))",
              {allowance.rail, allowance.wallet, now});
}

void AddDebts(Transaction& sql, std::span<const Payment* const> draws, absl::Time now) {
  const auto ids = Column(draws, [](const Payment* draw) { return draw->claim.account_id; });
  // It waits for the redeemer, which could otherwise put to rest an allowance that owes.
  sql.Execute(R"(
      UPDATE allowances SET due_at = least(due_at, checked_at + interval '2 seconds')
      WHERE id = ANY(ARRAY(
        SELECT id FROM allowances WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE)))",
              {ids});
  sql.Execute(R"(
      INSERT INTO debts (payment_id, allowance_id, amount, created_at)
      SELECT *, $4::timestamptz FROM unnest($1::text[], $2::text[], $3::bigint[]))",
              {Column(draws, [](const Payment* draw) { return draw->claim.id; }), ids,
               Column(draws, [](const Payment* draw) { return draw->claim.terms.amount(); }), now});
}

}  // namespace tollbox::payment
