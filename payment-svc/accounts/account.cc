#include "payment-svc/accounts/account.h"

#include <absl/strings/str_cat.h>

#include "common/postgres/column.h"
#include "libs/crypto/crypto.h"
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
      SELECT own.*, drawn.*, paid_by(own.rail, own.wallet) AS paid FROM allowances AS own, LATERAL (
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
        .left_secured = row.Integer("paid") - row.Integer("of_cap"),
        .refills_at = allowance.DayEnd(chain_time)};
  }
  return positions;
}

int64_t LockUnsecuredDebt(Transaction& sql, const std::string& rail, const std::string& job_id,
                          absl::Time now) {
  Lock(sql, {"unsecured debt"});
  // Each part reads only open rows, by an index: an allowance that owes is always due for a look,
  // and a draw is held only under a lease.
  return sql
      .QueryOne(R"(
      SELECT sum(greatest(debt - paid_by($1, wallet), 0)) AS unsecured FROM (
        SELECT wallet, sum(amount) AS debt FROM (
          SELECT wallet, owed AS amount FROM allowances
          WHERE due_at IS NOT NULL AND owed > 0 AND rail = $1 AND (
            SELECT true FROM debts
            WHERE allowance_id = id AND paid_block IS NULL AND created_at > $3 LIMIT 1)
          UNION ALL
          SELECT wallet, amount FROM jobs JOIN draws ON draws.id = payment_id
          WHERE lease_until IS NOT NULL AND state = 'held' AND wallet <> '' AND job_id::text <> $2
          UNION ALL
          SELECT wallet, -amount FROM redemptions WHERE rail = $1 AND state = 'stranded') AS parts
        GROUP BY wallet) AS debtors)",
                {rail, job_id, now - 30 * kDay})
      ->Integer("unsecured");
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

Account Account::FromRow(const Row& row) {
  return {row.Text("id"),       row.Text("kind"),      row.Text("owner"),
          row.Integer("spent"), row.Integer("frozen"), row.Flag("keys_replaced")};
}

std::optional<Account> Account::Find(Transaction& sql, const std::string& id) {
  return sql.QueryOne("SELECT * FROM accounts WHERE id = $1", {id}).transform(FromRow);
}

Claim Account::Draw(int64_t amount) const {
  return DrawClaim(absl::StrCat(kind, ":", crypto::RandomUuid()), id, IsAllowance() ? owner : "",
                   amount);
}

int64_t CreditLeft(Transaction& sql, const std::string& account_id, const std::string& job_id) {
  // One statement, so that a capture cannot slip between the two sums.
  return sql
      .QueryOne(R"(
      SELECT credited - frozen - spent
                   - (SELECT coalesce(sum(amount), 0) FROM draws
                      WHERE account_id = $1 AND state = 'held' AND job_id::text <> $2)
             AS balance
      FROM accounts WHERE id = $1)",
                {account_id, job_id})
      ->Integer("balance");
}

void OrderCredit(Transaction& sql, const std::string& job_id, const std::string& account_id) {
  sql.Execute("INSERT INTO credits (job_id, account_id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
              {job_id, account_id.empty() ? job_id : account_id});
}

void GrantCredit(Transaction& sql, const Payment& paid, absl::Time now) {
  sql.Execute(R"(
      WITH bought AS (
        UPDATE credits SET payment_id = $2 WHERE job_id = $1 AND payment_id IS NULL
        RETURNING account_id)
      INSERT INTO accounts (id, kind, owner, credited, created_at)
      SELECT account_id, 'credit', $3, $4, $5 FROM bought
      ON CONFLICT (id) DO UPDATE SET credited = accounts.credited + excluded.credited)",
              {paid.job_id, paid.claim.id, paid.claim.payer, paid.claim.terms.amount(), now});
}

void ChargeAccounts(Transaction& sql, std::span<const Payment> draws, absl::Time now) {
  if (draws.empty()) return;
  // In the order of their ids, so that two replicas cannot deadlock.
  sql.Execute(R"(
      UPDATE accounts SET spent = spent + total
      FROM (SELECT account, sum(amount) AS total
            FROM unnest($1::text[], $2::bigint[]) AS draws (account, amount)
            GROUP BY account ORDER BY account) AS sums
      WHERE id = account)",
              {Column(draws, [](const Payment& draw) { return draw.claim.account_id; }),
               Column(draws, [](const Payment& draw) { return draw.claim.terms.amount(); })});
  std::vector<const Payment*> debts;
  for (const Payment& draw : draws) {
    if (draw.claim.method == kAllowanceMethod) debts.push_back(&draw);
  }
  if (!debts.empty()) AddDebts(sql, debts, now);
}

}  // namespace tollbox::payment
