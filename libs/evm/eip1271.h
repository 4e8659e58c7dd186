#pragma once

#include <string>
#include <string_view>

#include "libs/evm/types.h"

// Signatures of smart wallets, which only the wallet's own code can judge.
namespace tollbox::evm::eip1271 {

// The call that asks a wallet whether it signed `digest`.
std::string CallData(const Word& digest, std::string_view signature);

// Whether the call's result means yes. An address with no code returns nothing, which is no.
bool Accepted(std::string_view returned);

// Whether it is in ERC-6492's wrapping, which a wallet uses until it is deployed.
bool AwaitsDeployment(std::string_view signature);

}  // namespace tollbox::evm::eip1271
