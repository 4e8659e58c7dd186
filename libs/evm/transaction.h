#pragma once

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

}  // namespace tollbox::evm
