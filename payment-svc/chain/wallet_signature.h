#pragma once

#include <absl/status/statusor.h>

#include "libs/evm/eip1271.h"
#include "payment-svc/chain/node.h"

namespace tollbox::payment {

// Whether the wallet's contract takes the signature as its own, by EIP-1271. It blocks.
// A wallet may answer differently for each `asker`.
inline absl::StatusOr<bool> WalletAccepts(const Node& node, const evm::Address& wallet,
                                          const evm::Word& digest, std::string_view signature,
                                          const evm::Address& asker = {}) {
  const absl::StatusOr<std::string> returned =
      node.Read({asker, wallet, evm::eip1271::CallData(digest, signature)}, At::Pending());
  if (absl::IsAborted(returned.status())) return false;
  if (!returned.ok()) return returned.status();
  return evm::eip1271::Accepted(*returned);
}

}  // namespace tollbox::payment
