#pragma once

#include "common/async/worker_pool.h"
#include "payment-svc/accounts/accounts.h"
#include "payment-svc/protocols/sign_in.h"
#include "payment-svc/rails/rails.h"

namespace tollbox::payment {

// AccountService's SignIn, whose proto gives the contract. Thread-safe.
class SignInService {
 public:
  SignInService(postgres::Database& database, const Rails& rails, AccountService& accounts,
                Clock clock)
      : database_(database), rails_(rails), accounts_(accounts), clock_(std::move(clock)) {}

  Task<absl::StatusOr<account::v1::SignInResponse>> SignIn(account::v1::SignInRequest request);

 private:
  // Gives the ids of the wallet's accounts. It blocks.
  absl::StatusOr<Answer<std::vector<std::string>>> Redeem(const SignInProof& proof) const;

  postgres::Database& database_;
  const Rails& rails_;
  AccountService& accounts_;
  const Clock clock_;
  WorkerPool workers_{2, 256};
};

}  // namespace tollbox::payment
