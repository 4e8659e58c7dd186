#pragma once

#include <absl/status/statusor.h>

#include "common/postgres/database.h"
#include "payment-svc/accounts/allowance.h"
#include "payment-svc/methods/erc7710_grant.h"
#include "payment-svc/records/clock.h"

namespace tollbox::payment {

// An account as its holder sees it.
struct Statement {
  struct Limit {
    int64_t daily = 0;
    absl::Time refills_at;
    bool active = false;
  };

  std::string owner;
  int64_t balance = 0;
  int64_t spent = 0;
  int64_t owed = 0;
  // Absent for credit.
  std::optional<Limit> limit;
};

// Opens accounts and reports on them. Each call is one blocking transaction, safe from any thread.
class Accounts {
 public:
  Accounts(postgres::Database& database, AllowanceRules rules, Clock clock)
      : database_(database), rules_(std::move(rules)), clock_(std::move(clock)) {}

  absl::StatusOr<std::optional<Statement>> StatementOf(const std::string& account_id);

  // Gives the account's id, which is the same for the same delegation. It refuses a wallet that has
  // opened too many of late.
  absl::StatusOr<Answer<std::string>> OpenAllowance(const erc7710::Grant& grant,
                                                    const Sighting& seen);

 private:
  postgres::Database& database_;
  const AllowanceRules rules_;
  const Clock clock_;
};

}  // namespace tollbox::payment
