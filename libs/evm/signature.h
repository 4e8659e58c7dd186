#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "libs/evm/types.h"

namespace tollbox::evm {

struct Signature {
  // 65 bytes: r, s, and v as 27, 28, 0 or 1.
  static std::optional<Signature> FromBytes(std::string_view bytes);
  // With v as 27 or 28.
  std::string ToBytes() const;

  Word r;
  Word s;
  bool odd_y = false;
};

// Who signed `digest`. A high s is refused, as tokens refuse it.
std::optional<Address> RecoverSigner(const Word& digest, const Signature& signature);

class PrivateKey {
 public:
  // 64 hex digits, with or without "0x".
  static std::optional<PrivateKey> Parse(std::string_view text);

  const Address& address() const { return address_; }
  Signature Sign(const Word& digest) const;

 private:
  PrivateKey(const Word& secret, const Address& address) : secret_(secret), address_(address) {}

  Word secret_;
  Address address_;
};

}  // namespace tollbox::evm
