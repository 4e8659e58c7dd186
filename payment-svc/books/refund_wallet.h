#pragma once

#include <absl/status/statusor.h>

#include "payment-svc/books/refunds.h"
#include "payment-svc/methods/authorizations.h"
#include "payment-svc/settings.h"
#include "payment-svc/settler/transactions.h"

namespace tollbox::payment {

// Pays refunds out of the gas wallet's USDC. Each is an EIP-3009 authorization whose nonce comes
// from the job's id, so the token itself refuses to pay one twice. Calls block, and are
// thread-safe.
class RefundWallet {
 public:
  // REQUIRES: `chain` has a gas key.
  RefundWallet(const ChainSettings& chain, postgres::Database& database,
               telemetry::Registry& metrics, Clock clock);

  // Gives the draft its credential, and sends nothing.
  // FailedPrecondition: the wallet cannot cover it as well as the `outstanding` ones, or its gas
  // would cost more than it returns and the operator has not ordered it.
  absl::Status Authorize(Refund& draft, int64_t outstanding) const;

  // Says where a stored refund has arrived. If it has not, sees that it is on its way; the settler,
  // whose nonces it shares, does the rest.
  absl::StatusOr<std::optional<Arrived>> Carry(const Refund& refund);

 private:
  absl::Status CheckWorthItsGas(const Refund& draft, const Block& head) const;
  absl::Status Send(const Refund& refund, const Block& head);

  const ChainSettings& chain_;
  const Node node_;
  const Token token_;
  const GasWallet gas_;
  const Authorizations authorizations_;
  Transactions transactions_;
};

}  // namespace tollbox::payment
