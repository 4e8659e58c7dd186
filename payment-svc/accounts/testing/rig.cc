#include "payment-svc/accounts/testing/rig.h"

#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "payment-svc/chain/transactions.h"
#include "payment-svc/rails/erc7710/application.h"

namespace tollbox::payment {

using test::Must;

Order AccountsRig::Buying(std::string id, int64_t amount, const std::string& account,
                          std::string key) const {
  Order order = Paying(std::move(id), absl::StrCat("credit ", amount, account), std::move(key));
  order.claim.terms.set_amount(amount);
  order.is_private = account.empty();
  order.credit_for = account;
  return order;
}

std::string AccountsRig::OpenCredit(int64_t amount) {
  return Complete(Buying(crypto::RandomUuid(), amount), true).attempt.job_id();
}

std::string AccountsRig::OpenAllowance(int64_t daily_limit, int64_t wallet_balance, int salt,
                                       absl::Time expires, const evm::Address& wallet) {
  const erc7710::Grant grant{.hash = evm::Word(salt),
                             .wallet = wallet,
                             .daily_limit = daily_limit,
                             .starts = now,
                             .expires = expires};
  const Observation seen{
      .time = now, .redeemable = true, .available = daily_limit, .wallet_balance = wallet_balance};
  return Must(database->Transact([&](postgres::Transaction& sql) {
           return payment::OpenAllowance(sql, holds.options().allowances, grant, seen, now);
         }))
      .value_or("");
}

Order AccountsRig::Drawing(const std::string& account, std::string request, std::string key) const {
  Order order = Free(std::move(key));
  order.request_digest = request.empty() ? crypto::RandomUuid() : std::move(request);
  order.claim.account_id = account;
  order.claim.terms.set_amount(kCent);
  return order;
}

void AccountsRig::Spend(const std::string& account, int cents) {
  for (int call = 0; call < cents; ++call) {
    const v1::Attempt attempt = Grant(Drawing(account)).attempt;
    ASSERT_EQ(Capture(attempt).value().state, State::kPaid);
    Release(attempt, true);
  }
}

Statement AccountsRig::StatementOf(const std::string& account) {
  return Must(accounts.StatementOf(account)).value();
}

Allowance AccountsRig::AllowanceOf(const std::string& account) {
  return Must(database->Transact([&](postgres::Transaction& sql) {
    return Position::Of(sql, {account}, holds.options().allowances, now).at(account).allowance;
  }));
}

std::optional<RedemptionBatch> AccountsRig::Review(const std::string& account,
                                                   const Observation& seen) {
  return Must(redemptions.Review(AllowanceOf(account), seen));
}

std::optional<Redemption> AccountsRig::Send(const std::string& account,
                                            const RedemptionBatch& batch) {
  const evm::PrivateKey key = evm::PrivateKey::Parse(evm::Word(1).ToHex()).value();
  Transactions transactions(*database, "chain/1", 1, key, [this] { return now; });
  const bool begun =
      Must(redemptions.Begin(AllowanceOf(account), batch, 0, [&](postgres::Transaction& sql) {
        return transactions.Add(sql, {}, 1, {}, 0).id;
      }));
  return begun ? std::optional(Must(redemptions.UnderWay()).back()) : std::nullopt;
}

}  // namespace tollbox::payment
