#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "libs/evm/types.h"

namespace tollbox::evm {

// A signature by any kind of key that has an address: secp256k1 in its usual 65 bytes, or in
// Tempo's envelopes, P-256 or a WebAuthn passkey.
struct KeySignature {
  // Nothing unless it is some key's signature on `digest`.
  static std::optional<KeySignature> Verify(const Word& digest, std::string_view bytes);

  Address signer;
  // In the one form in which a node writes it.
  std::string bytes;
};

}  // namespace tollbox::evm
