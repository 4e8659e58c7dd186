#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <string>
#include <string_view>

#include "libs/evm/types.h"
#include "operations/problem.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/chain/contracts.h"
#include "payment-svc/rails/erc7710/delegation.h"

namespace tollbox::payment::erc7710 {

// The contracts that we trust. Any other could report success and pay nothing.
struct Contracts {
  evm::Address manager;
  // Enforcers.
  evm::Address period_transfer;
  evm::Address value_lte;
  evm::Address timestamp;
  evm::Address nonce;
  evm::Address redeemer;
  evm::Address allowed_calldata;
};

// What a delegation must allow.
struct Terms {
  Contracts contracts;
  evm::Address delegate;
  evm::Address token;
  evm::Address payee;
};

// What a payer should add to the daily limit: the payee, and an end. Without them, whoever stole
// our gas key could send that limit anywhere, every day, for good.
std::vector<Caveat> SafeCaveats(const Terms& terms, absl::Time expires);

// A delegation with a daily limit, all of whose caveats we can honour.
struct Grant {
  // Refuses any other with a 400. Only the chain can say whether it is signed and still stands.
  static Answer<Grant> Read(std::string_view context, const Terms& terms);

  std::string context;
  evm::Word hash;
  evm::Address wallet;
  // The terms of the caveat that sets the limit.
  std::string period_terms;
  int64_t daily_limit = 0;
  absl::Time starts;
  absl::Time expires = absl::InfiniteFuture();
};

// Whether the redemption that made `call_data` moved its money, to whoever was the payee then. One
// that merely succeeded may not have.
bool RedeemedIn(const Receipt& receipt, const Token& token, std::string_view call_data,
                const std::string& wallet, int64_t amount);

// What the chain knows of delegations. Calls block, and are thread-safe.
class Manager {
 public:
  Manager(const Node& node, const Token& token, const Terms& terms)
      : node_(node), token_(token), terms_(terms) {}

  const Terms& terms() const { return terms_; }

  // The call that moves the money.
  ContractCall Redeem(const Grant& grant, int64_t amount) const;

  // Aborted, with the contract's reason, if the grant could not be redeemed for any amount.
  absl::Status Try(const Grant& grant) const;
  absl::StatusOr<Observation> Look(const Grant& grant, const Block& block) const;

 private:
  const Node& node_;
  const Token& token_;
  const Terms terms_;
};

}  // namespace tollbox::payment::erc7710
