#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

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
