#pragma once

#include <absl/status/statusor.h>

#include "payment-svc/accounts/allowance.h"
#include "payment-svc/chain/contracts.h"
#include "payment-svc/rails/erc7710/grant.h"

namespace tollbox::payment::erc7710 {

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
