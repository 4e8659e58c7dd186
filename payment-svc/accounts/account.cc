#include "payment-svc/accounts/account.h"

#include <absl/strings/str_cat.h>

#include "common/postgres/column.h"
#include "libs/crypto/crypto.h"
#include "payment-svc/accounts/allowance.h"

namespace tollbox::payment {

using postgres::Column;
using postgres::Row;
using postgres::Transaction;

Account Account::FromRow(const Row& row) {
  return {row.Text("id"), row.Text("kind"), row.Text("owner"), row.Integer("spent"),
          row.Integer("frozen")};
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
