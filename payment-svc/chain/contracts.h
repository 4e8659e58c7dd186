#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "libs/evm/abi.h"
#include "payment-svc/chain/node.h"

namespace tollbox::payment {

// USDC, or a token like it. Calls block, and are thread-safe.
class Token {
 public:
  Token(const Node& node, evm::Domain domain) : node_(node), domain_(std::move(domain)) {}

  const evm::Domain& domain() const { return domain_; }

  // FailedPrecondition: the chain or the token is not what the config says, and the message has
  // the right value. Once it has passed, it asks the node no more.
  absl::Status CheckIdentity() const;

  static evm::Word TransferTopic() { return evm::Hash("Transfer(address,address,uint256)"); }
  static std::string BalanceCallData(const evm::Address& owner);
  absl::StatusOr<int64_t> Balance(const evm::Address& owner, const At& at) const;

  // Whether `log` is this token's record of exactly this transfer.
  bool IsTransfer(const Log& log, const evm::Address& from, const evm::Address& to,
                  const evm::Word& value) const;
  bool HasTransfer(const Receipt& receipt, const evm::Address& from, const evm::Address& to,
                   const evm::Word& value) const {
    return std::ranges::any_of(receipt.logs,
                               [&](const Log& log) { return IsTransfer(log, from, to, value); });
  }

 private:
  absl::Status CheckText(std::string_view function, std::string_view configured) const;

  const Node& node_;
  const evm::Domain domain_;
  mutable std::atomic<bool> identified_ = false;
};

// The chain's Multicall3, if it has one. Calls block, and are thread-safe.
class Multicall {
 public:
  using Call = evm::multicall::Call;
  using Outcomes = std::vector<evm::multicall::Outcome>;

  // It looks at the contract's code again when its last look is `recheck_after` old.
  Multicall(const Node& node, const evm::Address& sender, absl::Duration recheck_after)
      : node_(node), sender_(sender), recheck_after_(recheck_after) {}

  // Whether the code at its address is Multicall3's.
  absl::StatusOr<bool> IsDeployed() const;

  // REQUIRES, for these two: IsDeployed.
  ContractCall Aggregate(std::span<const Call> calls) const;
  // What each call would return, if they were made in turn with `gas` among them. Nothing if the
  // gas runs out.
  absl::StatusOr<std::optional<Outcomes>> Try(std::span<const Call> calls, int64_t gas,
                                              const At& at) const;

 private:
  const Node& node_;
  const evm::Address sender_;
  const absl::Duration recheck_after_;
  mutable absl::Mutex mutex_;
  mutable std::optional<bool> deployed_ ABSL_GUARDED_BY(mutex_);
  mutable absl::Time checked_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace tollbox::payment
