#pragma once

#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "common/config/config.h"
#include "libs/evm/signature.h"
#include "libs/evm/usdc.h"

namespace tollbox::payment {

// The chain on which money arrives, from the `payment` section of the config.
struct ChainSettings {
  // Here and below, faults are noted in the section.
  static ChainSettings Read(const config::Section& section);

  // Names the chain in our records. A local chain that was made anew has another name.
  std::string Name() const;
  // How deep a transfer of this amount must be before it counts.
  int64_t ConfirmationsFor(int64_t amount) const {
    return amount >= large_payment ? std::max(confirmations, large_confirmations) : confirmations;
  }

  evm::Network network;
  std::string instance;
  bool allow_test_keys = false;
  evm::Address pay_to;
  // Tried in order.
  std::vector<std::string> rpc_urls;
  absl::Duration rpc_timeout;
  // Absent where a facilitator pays for the gas.
  std::optional<evm::PrivateKey> gas_key;
  int64_t max_fee_wei = 0;
  // What an ether is taken to cost, to weigh a transfer against its gas.
  int64_t ether_dollars = 0;
  // The most of a payment that settling it may cost.
  int64_t max_gas_percent = 0;
  int64_t confirmations = 1;
  int64_t large_payment = 0;
  int64_t large_confirmations = 1;
  // The most payments in one transaction.
  int64_t max_batch = 1;
  // A transaction that is not mined after this long is offered again at a higher fee.
  absl::Duration replace_after;
};

// Readers for the keys that several rails have.
evm::Address ReadAddress(const config::Section& section, std::string_view key);
evm::Address ReadPayee(const config::Section& section, bool allow_test_keys);
std::vector<std::string> ReadRpcUrls(const config::Section& section);
// The key `url`, to which paths are appended.
std::string ReadBaseUrl(const config::Section& section, std::string_view fallback);

}  // namespace tollbox::payment
