#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tollbox::evm {

// An account or a contract.
class Address {
 public:
  Address() = default;
  // "0x" and 40 hex digits, in any case.
  static std::optional<Address> Parse(std::string_view text);
  // REQUIRES: 20 bytes.
  static Address FromBytes(std::string_view bytes);

  std::string_view bytes() const { return {bytes_.data(), bytes_.size()}; }
  // With the EIP-55 checksum.
  std::string ToString() const;

  auto operator<=>(const Address&) const = default;

 private:
  std::array<char, 20> bytes_{};
};

// The machine's 32-byte word: a number, a hash or a padded address. Words order as numbers.
class Word {
 public:
  Word() = default;
  explicit Word(uint64_t number);
  explicit Word(const Address& address);
  // Pads on the left. REQUIRES: at most 32 bytes.
  static Word FromBytes(std::string_view bytes);
  // "0x" and exactly 64 hex digits.
  static std::optional<Word> ParseHex(std::string_view text);
  // "0x" and 1 to 64 hex digits, as JSON-RPC writes numbers.
  static std::optional<Word> ParseQuantity(std::string_view text);
  static std::optional<Word> ParseDecimal(std::string_view text);

  std::string_view bytes() const { return {reinterpret_cast<const char*>(bytes_.data()), 32}; }
  std::string ToHex() const;
  std::string ToDecimal() const;
  // The number, or the largest int64_t if it does not fit.
  int64_t Saturated() const;

  auto operator<=>(const Word&) const = default;

 private:
  std::array<uint8_t, 32> bytes_{};
};

}  // namespace tollbox::evm
