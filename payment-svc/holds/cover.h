#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "payment-svc/accounts/account.h"
#include "payment-svc/holds/holds.h"

namespace tollbox::payment {

// The accounts that one transaction's orders draw on. Each is read once, and what the earlier
// orders set aside counts against the later ones.
class Draws {
 public:
  Draws(postgres::Transaction& sql, const AllowanceRules& rules, std::span<const Order> orders);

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
  // The wallets whose debts the redeemer has been asked to collect.
  std::set<std::string> urged_;
};

// Why no credit can be added to that account. Nothing if it can.
std::optional<Problem> ObstacleToTopUp(postgres::Transaction& sql, const std::string& account_id);

// For a key that names an account which we do not have.
Problem NoSuchAccount();

}  // namespace tollbox::payment
