#pragma once

#include <absl/status/statusor.h>

#include "payment-svc/accounts/allowance.h"
#include "payment-svc/chain/token.h"
#include "payment-svc/methods/erc7710_grant.h"

namespace tollbox::payment::erc7710 {

// What the chain knows of delegations. Calls block, and are thread-safe.
class Manager {
 public:
  Manager(const Node& node, const Token& token, const Terms& terms)
      : node_(node), token_(token), terms_(terms) {}

  const Terms& terms() const { return terms_; }

  // The call that moves the money.
  ContractCall Redeem(const Grant& grant, int64_t amount) const;
  // Whether this transaction moved it. One that merely succeeded may not have.
  bool PaidIn(const Receipt& receipt, const evm::Address& wallet, int64_t amount) const;

  // Aborted, with the contract's reason, if the grant could not be redeemed for any amount.
  absl::Status Try(const Grant& grant) const;
  absl::StatusOr<Sighting> Look(const Grant& grant, const Block& block) const;

  // Whether the wallet's contract takes the signature as its own, by EIP-1271.
  absl::StatusOr<bool> IsSignedBy(const evm::Address& wallet, const evm::Word& digest,
                                  std::string_view signature) const;

 private:
  const Node& node_;
  const Token& token_;
  const Terms terms_;
};

}  // namespace tollbox::payment::erc7710
