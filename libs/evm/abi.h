#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libs/evm/types.h"

// Contract calls whose arguments are each one word, and EIP-712 hashing.

namespace tollbox::evm {

// Keccak-256, which is also how an event's signature becomes its first topic.
Word Hash(std::string_view bytes);

std::string Encode(std::initializer_list<Word> words);
// A `bytes` argument, less its offset.
std::string EncodeBytes(std::string_view bytes);

// `function` is a signature such as "balanceOf(address)".
std::string EncodeCall(std::string_view function, std::initializer_list<Word> arguments);
// The same, for a function whose last argument is `bytes`.
std::string EncodeCall(std::string_view function, std::initializer_list<Word> arguments,
                       std::string_view bytes);

std::optional<Word> DecodeWord(std::string_view returned);
std::optional<std::string> DecodeString(std::string_view returned);

// An EIP-712 domain.
struct Domain {
  Word Separator() const;
  // What is signed for a struct of `type` with these members.
  Word Digest(std::string_view type, std::initializer_list<Word> members) const;

  std::string name;
  std::string version;
  int64_t chain_id = 0;
  Address contract;
};

}  // namespace tollbox::evm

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
