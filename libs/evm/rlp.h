#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libs/evm/types.h"

// Recursive Length Prefix, the encoding of transactions. The readers take one whole item, and only
// in its shortest form, so that no value has two encodings.
namespace tollbox::evm::rlp {

std::string Bytes(std::string_view bytes);
std::string Number(const Word& number);
std::string List(std::string_view encoded_items);

std::optional<std::string_view> ReadBytes(std::string_view encoded);
std::optional<Word> ReadNumber(std::string_view encoded);
// The items, each still encoded.
std::optional<std::vector<std::string_view>> ReadList(std::string_view encoded);

}  // namespace tollbox::evm::rlp
