#pragma once

#include <optional>
#include <span>
#include <string>

#include "payment-svc/records/draw_store.h"

// Accounts as holds see them. Each function is a part of its caller's transaction.
namespace tollbox::payment {

// A row of `accounts`.
struct Account {
  static Account FromRow(const postgres::Row& row);
  static std::optional<Account> Find(postgres::Transaction& sql, const std::string& id);

  bool IsAllowance() const { return kind == kAllowanceMethod; }
  // A new claim on this account.
  Claim Draw(int64_t amount) const;

  std::string id;
  std::string kind;
  std::string owner;
  int64_t spent = 0;
  // The part of its credit whose payments were undone.
  int64_t frozen = 0;
};

// What is left of an account's credit, less what is frozen, and what is held for jobs other than
// `job_id`. It is negative if credit was spent before it was frozen.
int64_t CreditLeft(postgres::Transaction& sql, const std::string& account_id,
                   const std::string& job_id = "");

// Notes that a job buys credit: for that account, or with none, for a new one with the job's id.
void OrderCredit(postgres::Transaction& sql, const std::string& job_id,
                 const std::string& account_id);

// Adds the credit that a payment bought, if any. For the transaction that marks it as paid.
void GrantCredit(postgres::Transaction& sql, const Payment& paid, absl::Time now);

// Charges draws to their accounts. For the transaction that marks them as paid.
void ChargeAccounts(postgres::Transaction& sql, std::span<const Payment> draws, absl::Time now);

}  // namespace tollbox::payment
