#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <string>

#include "libs/evm/types.h"
#include "libs/json/value.h"
#include "local/supervisor/supervisor.h"

namespace tollbox::local {

// What local/chain built: share/chain/chain.json, with chainId, usdc, payTo, payerKey and
// delegation.
absl::StatusOr<json::Value> ReadChainDescription();

// The local chain. anvil keeps it in memory and saves it only at a clean stop, so after any other
// it starts again from the built state, as a new instance.
struct Chain {
  struct Instance {
    std::string id;
    // An earlier instance was lost.
    bool replaces_another = false;
  };

  std::string Url() const;
  // The program "anvil". `on_start` is called before each start, with the instance that will run.
  Program AsProgram(std::function<absl::Status(const Instance&)> on_start) const;

  std::filesystem::path anvil;
  // Holds the saved state and the instance's id.
  std::filesystem::path folder;
  int port = 0;
  int64_t chain_id = 0;
  // Is given ether at each start, and USDC for refunds.
  evm::Address gas_wallet;
};

}  // namespace tollbox::local
