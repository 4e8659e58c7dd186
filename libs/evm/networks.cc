#include "libs/evm/networks.h"

#include <absl/strings/str_cat.h>

namespace tollbox::evm {

std::string Network::Caip2() const { return absl::StrCat("eip155:", usdc.chain_id); }

std::span<const Network> KnownNetworks() {
  static const Network networks[] = {
      {"base",
       {"USD Coin", "2", 8453, *Address::Parse("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913")}},
      {"base-sepolia",
       {"USDC", "2", 84532, *Address::Parse("0x036CbD53842c5426634e7929541eC2318f3dCF7e")}},
  };
  return networks;
}

const Network* FindNetwork(std::string_view name) {
  for (const Network& network : KnownNetworks()) {
    if (network.name == name || network.Caip2() == name) return &network;
  }
  return nullptr;
}

}  // namespace tollbox::evm
