#pragma once

#include <span>
#include <string>
#include <string_view>

#include "libs/evm/abi.h"

namespace tollbox::evm {

// A chain that we know, and its USDC.
struct Network {
  // Such as "eip155:8453".
  std::string Caip2() const;

  std::string name;
  Domain usdc;
};

std::span<const Network> KnownNetworks();

// By name or CAIP-2 id. Null if it is not known.
const Network* FindNetwork(std::string_view name);

}  // namespace tollbox::evm
