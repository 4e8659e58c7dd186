#pragma once

#include <string>

#include "libs/evm/abi.h"
#include "libs/evm/signature.h"

namespace tollbox::evm {

// An EIP-3009 permission to move tokens once, between two times. Anyone may submit it.
struct TransferAuthorization {
  // What the payer signs.
  Word Digest(const Domain& token) const;
  // The call to the token that moves the money.
  std::string CallData(const Signature& signature) const;
  // The same for a smart wallet, whose signature the token passes on untouched.
  std::string WalletCallData(std::string_view signature) const;

  Address from;
  Address to;
  Word value;
  Word valid_after;
  Word valid_before;
  Word nonce;
};

}  // namespace tollbox::evm
