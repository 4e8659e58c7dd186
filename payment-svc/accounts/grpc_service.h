#pragma once

#include <absl/status/statusor.h>

#include "common/async/worker_pool.h"
#include "common/rpc/server/server.h"
#include "payment-svc/accounts/accounts.h"
#include "tollbox/account/v1/account.pb.h"

namespace tollbox::payment {

// AccountService, whose proto gives the contracts.
class AccountService {
 public:
  // `allowances` is null where none are taken.
  AccountService(Accounts& accounts, AllowanceIssuer* allowances)
      : accounts_(accounts), allowances_(allowances) {}

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<account::v1::GetAccountResponse>> GetAccount(
      account::v1::GetAccountRequest request);
  Task<absl::StatusOr<account::v1::GetAllowanceTermsResponse>> GetAllowanceTerms(
      account::v1::GetAllowanceTermsRequest request);
  Task<absl::StatusOr<account::v1::OpenAllowanceResponse>> OpenAllowance(
      account::v1::OpenAllowanceRequest request);

  Task<absl::StatusOr<account::v1::Account>> Describe(const std::string& account_id);

  Accounts& accounts_;
  AllowanceIssuer* const allowances_;
  WorkerPool store_{2, 1024};
};

}  // namespace tollbox::payment
