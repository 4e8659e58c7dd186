#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libs/evm/types.h"

// Many calls in one, through the Multicall3 contract.
namespace tollbox::evm::multicall {

struct Call {
  Address to;
  std::string data;
};

// What a call returned. Nothing if it reverted.
using Outcome = std::optional<std::string>;

// The same on every chain.
Address Contract();
bool IsItsCode(std::string_view code);

// `aggregate3`, in which any call may fail without undoing the others. They do share their gas.
std::string EncodeAggregate(std::span<const Call> calls);
// Nothing unless it holds exactly `count` outcomes.
std::optional<std::vector<Outcome>> DecodeAggregate(std::string_view returned, size_t count);

// Returns the account's wei.
Call EtherBalance(const Address& account);

// Creation code, to be called and never sent. It returns a byte for each account: 1 if the account
// has no code, and otherwise 0. REQUIRES: fewer than 256 accounts.
std::string CodelessProbe(std::span<const Address> accounts);

}  // namespace tollbox::evm::multicall
