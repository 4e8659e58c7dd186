#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "common/async/batcher.h"
#include "payment-svc/chain/contracts.h"
#include "payment-svc/chain/gas.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// Asks the chain about many new payments in one call: each payer's balance, whether the token would
// take each payment, and the gas wallet's ether. A round is whatever came during the one before, so
// a lone payment waits for nothing. Thread-safe.
class Screening {
 public:
  using Finding = absl::StatusOr<std::optional<Funds>>;

  Screening(const Node& node, const Token& token, const Multicall& multicall, const GasWallet& gas)
      : node_(node), token_(token), multicall_(multicall), gas_(gas) {}

  // It only ever vouches for a payment. Nothing means that the chain must be asked about this one
  // alone, since the others in its round may have used up its gas or its payer's money.
  // REQUIRES: a key signed it.
  Task<Finding> Screen(const SignedAuthorization& payment) { return rounds_.Submit(&payment); }

  // The chain's head, if this payment passed a trial of its own there only a moment ago.
  std::optional<Block> JustPassedAt(std::string_view credential) const;
  // Whether it passed so lately that another trial would most likely be in the same block.
  bool PassedLately(const std::string& credential) const;

 private:
  struct Pass {
    std::string credential;
    Block head;
    absl::Time time = absl::InfinitePast();
  };
  using Round = std::span<const SignedAuthorization* const>;

  absl::StatusOr<std::vector<std::optional<Funds>>> Ask(Round round);
  void Remember(Round round, const std::vector<std::optional<Funds>>& found, const Block& head);

  const Node& node_;
  const Token& token_;
  const Multicall& multicall_;
  const GasWallet& gas_;
  mutable absl::Mutex mutex_;
  Pass last_lone_pass_ ABSL_GUARDED_BY(mutex_);
  // When each credential passed. Each round forgets those that are too old.
  std::unordered_map<std::string, absl::Time> passed_ ABSL_GUARDED_BY(mutex_);
  Batcher<const SignedAuthorization*, std::optional<Funds>> rounds_{
      std::bind_front(&Screening::Ask, this), {.queued_items = 1024, .batch_items = 64}};
};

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
  std::vector<Multicall::Call> TransfersOf(std::span<const Payment> payments) const;

  const Node& node_;
  const Token& token_;
  const Multicall& multicall_;
  const Screening& screening_;
  const evm::Address sender_;
};

}  // namespace tollbox::payment
