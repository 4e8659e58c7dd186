#pragma once

#include <absl/status/statusor.h>

#include "payment-svc/chain/contracts.h"
#include "payment-svc/holds/settlements.h"
#include "payment-svc/protocols/protocol.h"

namespace tollbox::payment {

inline SignedAuthorization SignedOf(const Payment& payment) {
  return SignedAuthorization::Deserialize(payment.claim.credential);
}

// Enough for one transaction with so many transfers from keys. In USDC the first takes up to about
// 100,000, and each further one about 50,000.
inline int64_t GasForTransfers(size_t count) {
  return 60'000 + 70'000 * static_cast<int64_t>(count);
}

// What the chain knows of EIP-3009 authorizations. Calls block, and are thread-safe.
class Authorizations {
 public:
  Authorizations(const Node& node, const Token& token) : node_(node), token_(token) {}

  // The call that moves the money.
  ContractCall Transfer(const evm::Address& sender, const SignedAuthorization& payment) const;

  // Used or cancelled.
  absl::StatusOr<bool> IsSpent(const evm::TransferAuthorization& authorization, const At& at) const;

  // Whether this transaction spent the authorization on the transfer that it names. A payer can
  // sign two transfers with one nonce, so a spent nonce alone proves nothing.
  bool PaidIn(const Receipt& receipt, const evm::TransferAuthorization& authorization) const;

  // Its fate as of `block`, whoever submitted it. Undecided while it can still be used.
  absl::StatusOr<Fate> FateAt(const Payment& payment, const Block& block) const;

  // Why the token will not take it: one of `reason`. `revert` is the node's message, if there is
  // one. FailedPrecondition: the cause is not the payer's, and the message names it.
  absl::StatusOr<std::string_view> ReasonFor(const evm::TransferAuthorization& authorization,
                                             std::string_view revert) const;

  // Its fate, given that the token would not take it just now.
  absl::StatusOr<Fate> ExplainRefusal(const Payment& payment, std::string_view revert,
                                      const Block& block, absl::Time now) const;

 private:
  const Node& node_;
  const Token& token_;
};

}  // namespace tollbox::payment
