#pragma once

#include <absl/status/statusor.h>

#include <atomic>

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

}  // namespace tollbox::payment
