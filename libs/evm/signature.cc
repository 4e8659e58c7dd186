#include "libs/evm/signature.h"

#include <absl/log/absl_check.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <secp256k1.h>
#include <secp256k1_recovery.h>

#include "libs/crypto/crypto.h"
#include "libs/evm/abi.h"

namespace tollbox::evm {
namespace {

constexpr int kFirstV = 27;

const unsigned char* Raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

const secp256k1_context* Context() {
  static const secp256k1_context* const context = [] {
    secp256k1_context* created = secp256k1_context_create(SECP256K1_CONTEXT_NONE);
    ABSL_CHECK(secp256k1_context_randomize(created, Raw(crypto::RandomBytes(32))));
    return created;
  }();
  return context;
}

Address AddressOf(const secp256k1_pubkey& key) {
  std::string point(65, '\0');
  size_t size = point.size();
  secp256k1_ec_pubkey_serialize(Context(), reinterpret_cast<unsigned char*>(point.data()), &size,
                                &key, SECP256K1_EC_UNCOMPRESSED);
  return Address::FromBytes(crypto::Keccak256({point.substr(1)}).substr(12));
}

}  // namespace

std::optional<Signature> Signature::FromBytes(std::string_view bytes) {
  if (bytes.size() != 65) return std::nullopt;
  const int v = Raw(bytes)[64];
  const int parity = v >= kFirstV ? v - kFirstV : v;
  if (parity > 1) return std::nullopt;
  return Signature{Word::FromBytes(bytes.substr(0, 32)), Word::FromBytes(bytes.substr(32, 32)),
                   parity == 1};
}

std::string Signature::ToBytes() const {
  return absl::StrCat(r.bytes(), s.bytes()) + static_cast<char>(kFirstV + (odd_y ? 1 : 0));
}

std::optional<Address> RecoverSigner(const Word& digest, const Signature& signature) {
  secp256k1_ecdsa_recoverable_signature recoverable;
  if (!secp256k1_ecdsa_recoverable_signature_parse_compact(
          Context(), &recoverable, Raw(signature.ToBytes()), signature.odd_y ? 1 : 0)) {
    return std::nullopt;
  }
  secp256k1_ecdsa_signature plain;
  secp256k1_ecdsa_recoverable_signature_convert(Context(), &plain, &recoverable);
  const bool high_s = secp256k1_ecdsa_signature_normalize(Context(), nullptr, &plain) != 0;
  secp256k1_pubkey key;
  if (high_s || !secp256k1_ecdsa_recover(Context(), &key, &recoverable, Raw(digest.bytes()))) {
    return std::nullopt;
  }
  return AddressOf(key);
}

std::optional<PrivateKey> PrivateKey::Parse(std::string_view text) {
  const std::optional<Word> secret =
      Word::ParseHex(absl::StrCat("0x", absl::StripPrefix(text, "0x")));
  secp256k1_pubkey key;
  if (!secret || !secp256k1_ec_pubkey_create(Context(), &key, Raw(secret->bytes()))) {
    return std::nullopt;
  }
  return PrivateKey(*secret, AddressOf(key));
}

Signature PrivateKey::Sign(const Word& digest) const {
  secp256k1_ecdsa_recoverable_signature recoverable;
  ABSL_CHECK(secp256k1_ecdsa_sign_recoverable(Context(), &recoverable, Raw(digest.bytes()),
                                              Raw(secret_.bytes()), nullptr, nullptr));
  std::string bytes(64, '\0');
  int parity = 0;
  secp256k1_ecdsa_recoverable_signature_serialize_compact(
      Context(), reinterpret_cast<unsigned char*>(bytes.data()), &parity, &recoverable);
  return Signature::FromBytes(bytes + static_cast<char>(parity)).value();
}

}  // namespace tollbox::evm

namespace tollbox::evm::eip1271 {
namespace {

constexpr std::string_view kFunction = "isValidSignature(bytes32,bytes)";

}  // namespace

std::string CallData(const Word& digest, std::string_view signature) {
  return EncodeCall(kFunction, {digest}, signature);
}

bool Accepted(std::string_view returned) {
  // The padding counts too, or a contract that echoes its input would accept everything.
  return returned.starts_with(EncodeCall(kFunction, {}) + std::string(28, '\0'));
}

std::optional<std::string> Unwrap(std::string_view signature) {
  static const Word suffix =
      *Word::ParseHex("0x6492649264926492649264926492649264926492649264926492649264926492");
  // The factory, the offset of its call data, and the offset of the signature come first.
  if (!signature.ends_with(suffix.bytes()) || signature.size() < size_t{4} * 32)
    return std::nullopt;
  signature.remove_suffix(32);
  const Word offset = Word::FromBytes(signature.substr(64, 32));
  if (offset > Word(signature.size())) return std::nullopt;
  return DecodeString(Encode({Word(32)}).append(signature.substr(offset.Saturated())));
}

}  // namespace tollbox::evm::eip1271
