#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <string_view>

#include "libs/evm/types.h"

namespace tollbox::evm {

// A signed Tempo transaction that does one thing: transferWithMemo on a token.
struct TempoTransfer {
  // A key that signs for an account which is not its own.
  struct AccessKey {
    Address id;
    // Until when the account itself authorizes it in this very transaction, as it does in a key's
    // first. In Unix seconds, and zero if it does not.
    int64_t authorized_until = 0;
  };

  // InvalidArgument says what else it is. Its sender must pay the fee.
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
  // If it is set, `from` is only what the signer claims: the chain knows whose keys are whose.
  std::optional<AccessKey> access_key;
};

}  // namespace tollbox::evm
