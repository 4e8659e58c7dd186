#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libs/evm/abi.h"

// Delegations of MetaMask's framework, which is how ERC-7710 is deployed, as bytes.
namespace tollbox::payment::erc7710 {

// A condition, which the contract `enforcer` checks at each redemption.
struct Caveat {
  evm::Address enforcer;
  std::string terms;
};

struct Delegation {
  // What names it on chain. It covers all but the signature.
  evm::Word Hash() const;
  // It draws on the delegator's own funds, and not on another delegation.
  bool IsRoot() const;

  evm::Address delegate;
  evm::Address delegator;
  evm::Word authority;
  std::vector<Caveat> caveats;
  evm::Word salt;
};

// A permission context is a chain of delegations, leaf first. Nothing if it is malformed.
std::optional<std::vector<Delegation>> DecodeContext(std::string_view context);

// The call to the manager that has the delegator send `amount` of `token` to `payee`.
std::string RedeemCallData(std::string_view context, const evm::Address& token,
                           const evm::Address& payee, int64_t amount);

}  // namespace tollbox::payment::erc7710
