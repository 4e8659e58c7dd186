#pragma once

#include <string>

#include "libs/evm/signature.h"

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
