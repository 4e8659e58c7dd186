#include "payment-svc/accounts/accounts.h"

#include "libs/crypto/crypto.h"
#include "payment-svc/accounts/account.h"

namespace tollbox::payment {
namespace {

using postgres::Transaction;

// Each of a wallet's calls reads all of its allowances, and none is ever deleted.
std::optional<Problem> ObstacleToAnother(Transaction& sql, const std::string& rail,
                                         const std::string& wallet, absl::Time now) {
  constexpr int kMost = 100;
  constexpr absl::Duration kPeriod = absl::Hours(30 * 24);
  const postgres::Row recent = *sql.QueryOne(R"(
      SELECT count(*), min(created_at) AS oldest FROM allowances JOIN accounts USING (id)
      WHERE rail = $1 AND wallet = $2 AND created_at > $3)",
                                             {rail, wallet, now - kPeriod});
  if (recent.Integer("count") < kMost) return std::nullopt;
  return MakeProblem(429, "rate_limited",
                     "A wallet may open 100 allowances in 30 days. For another key to one that it "
                     "has, send that delegation again.",
                     recent.Time("oldest") + kPeriod - now);
}

}  // namespace

absl::StatusOr<std::optional<Statement>> Accounts::StatementOf(const std::string& account_id) {
  return database_.Transact([&](Transaction& sql) -> std::optional<Statement> {
    const std::optional<Account> account = Account::Find(sql, account_id);
    if (!account) return std::nullopt;
    if (!account->IsAllowance()) {
      return Statement{
          .owner = account->owner, .balance = CreditLeft(sql, account_id), .spent = account->spent};
    }
    const Position position = Position::Of(sql, {account_id}, rules_, clock_()).at(account_id);
    const Allowance& allowance = position.allowance;
    AskForLook(sql, {account_id});
    const int64_t left = std::min(position.left_today, position.left_in_wallet);
    return Statement{.owner = account->owner,
                     .balance = position.active ? std::max<int64_t>(left, 0) : 0,
                     .spent = account->spent,
                     .owed = allowance.owed,
                     .limit = {{allowance.daily_limit, position.refills_at, position.active}}};
  });
}

absl::StatusOr<Answer<std::string>> Accounts::OpenAllowance(const erc7710::Grant& grant,
                                                            const Sighting& seen) {
  return database_.Transact([&](Transaction& sql) -> Answer<std::string> {
    const std::string wallet = grant.wallet.ToString();
    LockAllowances(sql, wallet);
    // A wallet whose owner changed signs the same delegation anew, so the newest context counts.
    if (const auto known = sql.QueryOne(
            R"(
        UPDATE allowances SET context = $3, due_at = $4 WHERE rail = $1 AND delegation_hash = $2
        RETURNING id)",
            {rules_.rail, grant.hash.ToHex(), postgres::Bytes{grant.context}, clock_()})) {
      return known->Text("id");
    }
    if (const auto obstacle = ObstacleToAnother(sql, rules_.rail, wallet, clock_())) {
      return std::unexpected(*obstacle);
    }
    std::string id = crypto::RandomUuid();
    const bool expires = grant.expires != absl::InfiniteFuture();
    sql.Execute(R"(
        WITH opened AS (
          INSERT INTO accounts (id, kind, owner, created_at) VALUES ($1, 'allowance', $4, $15))
        INSERT INTO allowances (id, rail, delegate, wallet, delegation_hash, context, daily_limit,
                                starts_at, expires_at, block, block_time, redeemable, available,
                                wallet_balance, checked_at, due_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $15))",
                {id, rules_.rail, rules_.delegate, wallet, grant.hash.ToHex(),
                 postgres::Bytes{grant.context}, grant.daily_limit, grant.starts,
                 expires ? std::optional(grant.expires) : std::nullopt, seen.block, seen.time,
                 seen.redeemable, seen.available, seen.wallet_balance, clock_()});
    return id;
  });
}

}  // namespace tollbox::payment
