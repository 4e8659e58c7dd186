#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>

#include "payment-svc/accounts/account.h"
#include "payment-svc/holds/holds.h"

// Whether payers can cover the orders of one transaction. Each payer is read once, and what the
// earlier orders set aside counts against the later ones.
namespace tollbox::payment {

// For the orders that bring a payment.
class WalletCover {
 public:
  WalletCover(postgres::Transaction& sql, std::span<const OrderAndFunds> requests,
              int64_t failure_budget)
      : sql_(sql), requests_(requests), failure_budget_(failure_budget) {}

  // Sets the claim's amount aside, or says why it cannot: a refusal, or Busy while that hangs on
  // payments that are on their way. What `job_id` holds already does not count against it.
  // REQUIRES: the claim and the funds are a request's. If there are several, the job is a new one.
  std::optional<Verdict> SetAside(const Claim& claim, const Funds& funds, const std::string& job_id,
                                  absl::Time now);

  // True for a payer who left a job unpaid in the last day, and for one who has never paid while
  // more than the failure budget of jobs were left unpaid in the last hour. REQUIRES: SetAside.
  bool MustPayFirst(const Claim& claim, const Funds& funds) const {
    return payers_.at({claim.payer, claim.rail, funds.block}).must_pay_first;
  }

 private:
  struct Payer {
    // What its other jobs have yet to take from the balance, which may reflect those that were
    // sent.
    int64_t promised_at_least = 0;
    int64_t promised_at_most = 0;
    bool must_pay_first = false;
  };

  void ReadPayers(const std::string& job_id, absl::Time now);

  postgres::Transaction& sql_;
  const std::span<const OrderAndFunds> requests_;
  const int64_t failure_budget_;
  // By payer, rail, and the block of the balance.
  std::map<std::tuple<std::string, std::string, int64_t>, Payer> payers_;
  // By payer and rail, what is set aside that the database does not show yet.
  std::map<std::pair<std::string, std::string>, int64_t> set_aside_;
};

// For the orders that draw on an account.
class AccountCover {
 public:
  AccountCover(postgres::Transaction& sql, const AllowanceRules& rules,
               std::span<const Order> orders);

  // Null if we do not have it.
  const Account* Find(const std::string& account_id) const;

  // Sets the order's price aside, or says why its account cannot pay now: a refusal, or Busy while
  // its wallet's debt is being redeemed. What `job_id` holds already does not count against it.
  // REQUIRES: the payers and the allowances' wallets are locked, and no new hold is written yet.
  std::optional<Verdict> SetAside(const Order& order, const std::string& job_id, absl::Time now);

 private:
  std::optional<Verdict> FromAllowance(const Order& order, const std::string& job_id,
                                       absl::Time now);
  std::optional<Verdict> FromCredit(const Order& order, const std::string& job_id);

  postgres::Transaction& sql_;
  const AllowanceRules& rules_;
  std::map<std::string, Account> accounts_;
  std::map<std::string, Position> positions_;
  std::map<std::string, int64_t> credit_left_;
  // Read only when an order needs some.
  std::optional<int64_t> unsecured_left_;
  // The wallets whose debts the redeemer has been asked to collect.
  std::set<std::string> urged_;
};

// Why no credit can be added to that account. Nothing if it can.
std::optional<Problem> ObstacleToTopUp(postgres::Transaction& sql, const std::string& account_id);

// For a key that names an account which we do not have.
Problem NoSuchAccount();

}  // namespace tollbox::payment
