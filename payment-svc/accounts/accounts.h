#pragma once

#include <absl/status/statusor.h>

#include "common/async/task.h"
#include "common/async/worker_pool.h"
#include "common/postgres/database.h"
#include "common/rpc/server/server.h"
#include "libs/json/value.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/records/payment.h"
#include "tollbox/account/v1/account.pb.h"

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
  bool keys_replaced = false;
};

// The rail on which wallets grant allowances. Thread-safe.
class AllowanceIssuer {
 public:
  virtual ~AllowanceIssuer() = default;

  // What a client must know to grant one. `url` is where it will send it.
  virtual json::Value Terms(std::string_view url) const = 0;
  // Takes the body of POST /allowances, and gives the id of the allowance's account.
  virtual Task<absl::StatusOr<Answer<std::string>>> Open(const json::Value& body,
                                                         std::string_view url) = 0;
};

// Reports on accounts. Each call is one blocking transaction, safe from any thread.
class Accounts {
 public:
  Accounts(postgres::Database& database, AllowanceRules rules, Clock clock)
      : database_(database), rules_(std::move(rules)), clock_(std::move(clock)) {}

  absl::StatusOr<std::optional<Statement>> StatementOf(const std::string& account_id);

 private:
  postgres::Database& database_;
  const AllowanceRules rules_;
  const Clock clock_;
};

// AccountService, whose proto gives the contracts.
class AccountService {
 public:
  // `allowances` is null where none are taken.
  AccountService(Accounts& accounts, AllowanceIssuer* allowances)
      : accounts_(accounts), allowances_(allowances) {}

  void AddTo(rpc::Server& server);
  Task<absl::StatusOr<account::v1::Account>> Describe(const std::string& account_id);

 private:
  Task<absl::StatusOr<account::v1::GetAccountResponse>> GetAccount(
      account::v1::GetAccountRequest request);
  Task<absl::StatusOr<account::v1::GetAllowanceTermsResponse>> GetAllowanceTerms(
      account::v1::GetAllowanceTermsRequest request);
  Task<absl::StatusOr<account::v1::OpenAllowanceResponse>> OpenAllowance(
      account::v1::OpenAllowanceRequest request);

  Accounts& accounts_;
  AllowanceIssuer* const allowances_;
  WorkerPool store_{2, 1024};
};

}  // namespace tollbox::payment
