#include "libs/evm/types.h"

#include <absl/log/absl_check.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <ranges>

#include "libs/crypto/crypto.h"

namespace tollbox::evm {

std::optional<Address> Address::Parse(std::string_view text) {
  const std::optional<std::string> bytes = crypto::FromHex(text);
  if (!bytes || bytes->size() != 20) return std::nullopt;
  return FromBytes(*bytes);
}

Address Address::FromBytes(std::string_view bytes) {
  Address address;
  ABSL_CHECK_EQ(bytes.size(), address.bytes_.size());
  std::ranges::copy(bytes, address.bytes_.begin());
  return address;
}

std::string Address::ToString() const {
  std::string digits = absl::BytesToHexString(bytes());
  const std::string checksum = absl::BytesToHexString(crypto::Keccak256({digits}));
  for (size_t i = 0; i < digits.size(); ++i) {
    if (checksum[i] >= '8') digits[i] = absl::ascii_toupper(digits[i]);
  }
  return "0x" + digits;
}

Word::Word(uint64_t number) {
  for (auto byte = bytes_.rbegin(); number != 0; number >>= 8) *byte++ = number & 0xff;
}

Word::Word(const Address& address) : Word(FromBytes(address.bytes())) {}

Word Word::FromBytes(std::string_view bytes) {
  Word word;
  ABSL_CHECK_LE(bytes.size(), word.bytes_.size());
  std::ranges::copy(bytes, word.bytes_.end() - bytes.size());
  return word;
}

std::optional<Word> Word::ParseHex(std::string_view text) {
  return text.size() == 66 ? ParseQuantity(text) : std::nullopt;
}

std::optional<Word> Word::ParseQuantity(std::string_view text) {
  if (!text.starts_with("0x") || text.size() < 3 || text.size() > 66) return std::nullopt;
  const std::optional<std::string> bytes =
      crypto::FromHex(absl::StrCat(text.size() % 2 == 0 ? "0x" : "0x0", text.substr(2)));
  return bytes ? std::optional(FromBytes(*bytes)) : std::nullopt;
}

std::optional<Word> Word::ParseDecimal(std::string_view text) {
  if (text.empty()) return std::nullopt;
  Word word;
  for (const char digit : text) {
    if (!absl::ascii_isdigit(digit)) return std::nullopt;
    unsigned carry = digit - '0';
    for (uint8_t& byte : word.bytes_ | std::views::reverse) {
      carry += byte * 10U;
      byte = carry & 0xff;
      carry >>= 8;
    }
    if (carry != 0) return std::nullopt;
  }
  return word;
}

std::string Word::ToHex() const { return crypto::ToHex(bytes()); }

std::string Word::ToDecimal() const {
  std::string digits;
  for (Word rest = *this; digits.empty() || rest != Word();) {
    unsigned remainder = 0;
    for (uint8_t& byte : rest.bytes_) {
      remainder = remainder * 256 + byte;
      byte = remainder / 10;
      remainder %= 10;
    }
    digits += static_cast<char>('0' + remainder);
  }
  return {digits.rbegin(), digits.rend()};
}

int64_t Word::Saturated() const {
  if (*this > Word(INT64_MAX)) return INT64_MAX;
  int64_t number = 0;
  for (const uint8_t byte : bytes_) number = number * 256 + byte;
  return number;
}

}  // namespace tollbox::evm
