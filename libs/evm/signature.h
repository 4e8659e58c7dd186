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

// Signatures of smart wallets, which only the wallet's own code can judge.
namespace tollbox::evm::eip1271 {

// The call that asks a wallet whether it signed `digest`.
std::string CallData(const Word& digest, std::string_view signature);

// Whether the call's result means yes. An address with no code returns nothing, which is no.
bool Accepted(std::string_view returned);

// The signature inside ERC-6492's wrapping, or nothing if it is not so wrapped. A wallet wraps its
// signatures while it believes that it is not deployed, and some always do.
std::optional<std::string> Unwrap(std::string_view signature);

}  // namespace tollbox::evm::eip1271
