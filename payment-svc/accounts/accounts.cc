#include "payment-svc/accounts/accounts.h"

#include "payment-svc/accounts/account.h"

namespace tollbox::payment {

using postgres::Transaction;

absl::StatusOr<std::optional<Statement>> Accounts::StatementOf(const std::string& account_id) {
  return database_.Transact([&](Transaction& sql) -> std::optional<Statement> {
    const std::optional<Account> account = Account::Find(sql, account_id);
    if (!account) return std::nullopt;
    if (!account->IsAllowance()) {
      return Statement{.owner = account->owner,
                       .balance = std::max<int64_t>(CreditLeft(sql, account_id), 0),
                       .spent = account->spent};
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

}  // namespace tollbox::payment
