#pragma once

#include <span>
#include <string>
#include <string_view>

#include "libs/evm/abi.h"
#include "libs/evm/signature.h"

namespace tollbox::evm {

// A chain that we know, and its USDC.
struct Network {
  // Such as "eip155:8453".
  std::string Caip2() const;

  std::string name;
  Domain usdc;
};

std::span<const Network> KnownNetworks();

// By name or CAIP-2 id. Null if it is not known.
const Network* FindNetwork(std::string_view name);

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
