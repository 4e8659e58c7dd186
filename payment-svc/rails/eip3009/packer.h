#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <vector>

#include "payment-svc/chain/contracts.h"
#include "payment-svc/rails/eip3009/screening.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// What one transaction is to carry.
struct SettlementBatch {
  std::vector<Payment> payments;
  ContractCall call;
  int64_t gas_limit = 0;
};

// Puts ordinary payments in one transaction, with a gas limit that needs no estimate. Calls block.
//
// The calls in a batch share their gas, and the token runs the code of any payer that has some. So
// a batch takes only payers with no code, and only payments that went through in a trial.
class Packer {
 public:
  Packer(const Node& node, const Token& token, const Multicall& multicall,
         const Screening& screening, const evm::Address& sender)
      : node_(node), token_(token), multicall_(multicall), screening_(screening), sender_(sender) {}

  // Whether to offer it to Pack. One that has been in a transaction before is not, so nobody can
  // spoil two batches with one payment.
  static bool IsOrdinary(const Payment& payment, absl::Time now);

  // The batch lacks the payments that need a closer look, and so may be empty.
  // REQUIRES: they are ordinary, and Multicall3 is deployed if there are several.
  absl::StatusOr<SettlementBatch> Pack(std::span<const Payment> payments) const;
  // The same for payments that have had their trial.
  SettlementBatch BatchOf(std::vector<Payment> payments) const;

 private:
  absl::StatusOr<SettlementBatch> PackOne(const Payment& payment) const;
  absl::StatusOr<std::vector<Payment>> WithoutCode(std::span<const Payment> payments) const;
  Multicall::Call TransferOf(const Payment& payment) const;
  std::vector<Multicall::Call> TransfersOf(std::span<const Payment> payments) const;

  const Node& node_;
  const Token& token_;
  const Multicall& multicall_;
  const Screening& screening_;
  const evm::Address sender_;
};

}  // namespace tollbox::payment
