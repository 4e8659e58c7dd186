#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "libs/evm/types.h"

namespace tollbox::evm {

// A signed Tempo transaction that does one thing: transferWithMemo on a token.
struct TempoTransfer {
  // InvalidArgument says what else it is. Its sender must pay the fee, and sign with secp256k1.
  static absl::StatusOr<TempoTransfer> Decode(std::string_view transaction);

  std::string CallData() const;

  // What to broadcast. Its Keccak-256 is the transaction's hash.
  std::string bytes;
  // What was signed. With `from`, it names the transaction however the signature is written.
  Word digest;
  Word chain_id;
  // In Unix seconds. Zero if there is no such bound.
  Word valid_after;
  Word valid_before;
  Address token;
  Address from;
  Address to;
  Word value;
  Word memo;
};

}  // namespace tollbox::evm
