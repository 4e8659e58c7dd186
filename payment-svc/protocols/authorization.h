#pragma once

#include <string>

#include "libs/evm/usdc.h"

namespace tollbox::payment {

inline constexpr std::string_view kEip3009Method = "eip3009";

// An EIP-3009 authorization, which x402 and MPP both carry.
struct SignedAuthorization {
  // As it is stored.
  std::string Serialize() const;
  static SignedAuthorization Deserialize(std::string_view bytes);

  // False for a smart wallet's signature, which only the chain can judge, and for a wrong one.
  bool IsSignedByKey(const evm::Domain& token) const;
  // The call to the token, in the form for a key. REQUIRES: the signature has a key's form.
  std::string KeyCallData() const;

  evm::TransferAuthorization authorization;
  std::string signature;
};

}  // namespace tollbox::payment
