#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libs/evm/signature.h"
#include "libs/evm/types.h"

// Recursive Length Prefix, the encoding of transactions. The readers take one whole item, and only
// in its shortest form, so that no value has two encodings.
namespace tollbox::evm::rlp {

std::string Bytes(std::string_view bytes);
std::string Number(const Word& number);
std::string List(std::string_view encoded_items);

std::optional<std::string_view> ReadBytes(std::string_view encoded);
std::optional<Word> ReadNumber(std::string_view encoded);
// The items, each still encoded.
std::optional<std::vector<std::string_view>> ReadList(std::string_view encoded);

}  // namespace tollbox::evm::rlp

namespace tollbox::evm {

// An EIP-1559 call to a contract, with no ether attached. Fees are in wei for each unit of gas.
struct Transaction {
  // The bytes to broadcast. Their Keccak-256 is the transaction's hash.
  std::string Sign(const PrivateKey& key) const;

  int64_t chain_id = 0;
  int64_t nonce = 0;
  int64_t max_priority_fee = 0;
  int64_t max_fee = 0;
  int64_t gas_limit = 0;
  Address to;
  std::string data;
};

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
