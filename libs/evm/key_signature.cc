#include "libs/evm/key_signature.h"

#include <absl/strings/escaping.h>

#include "libs/crypto/crypto.h"
#include "libs/crypto/p256.h"
#include "libs/evm/abi.h"
#include "libs/evm/signature.h"
#include "libs/json/json.h"

namespace tollbox::evm {
namespace {

constexpr char kP256Envelope = 1;
constexpr char kWebAuthnEnvelope = 2;
// r, s, x and y.
constexpr size_t kP256Bytes = 128;
constexpr size_t kMaxWebAuthnBytes = 2048;

std::optional<Address> SignerByP256(std::string_view digest, std::string_view numbers) {
  // A high s would give one signature two forms.
  const Word half_order =
      *Word::ParseHex("0x7fffffff800000007fffffffffffffffde737d56d38bcf4279dce5617e3192a8");
  const std::string_view key = numbers.substr(64);
  if (Word::FromBytes(numbers.substr(32, 32)) > half_order ||
      !crypto::VerifyP256(key, digest, numbers.substr(0, 64))) {
    return std::nullopt;
  }
  return Address::FromBytes(Hash(key).bytes().substr(12));
}

// What a passkey signs for `challenge`. `assertion` is its authenticator's data, and the client's.
std::optional<std::string> WebAuthnDigest(const Word& challenge, std::string_view assertion) {
  constexpr size_t kAuthenticatorBytes = 37;
  constexpr uint8_t kPresentOrVerified = 0x05;
  constexpr uint8_t kHasMoreData = 0xc0;
  if (assertion.size() < kAuthenticatorBytes) return std::nullopt;
  const auto flags = static_cast<uint8_t>(assertion[32]);
  const std::string_view client_data = assertion.substr(kAuthenticatorBytes);
  const json::Value client = json::Parse(client_data).value_or(json::Value());
  if ((flags & kPresentOrVerified) == 0 || (flags & kHasMoreData) != 0 ||
      client["type"].Text() != "webauthn.get" ||
      client["challenge"].Text() != absl::WebSafeBase64Escape(challenge.bytes())) {
    return std::nullopt;
  }
  return crypto::Sha256({assertion.substr(0, kAuthenticatorBytes), crypto::Sha256({client_data})});
}

}  // namespace

std::optional<KeySignature> KeySignature::Verify(const Word& digest, std::string_view bytes) {
  std::optional<Address> signer;
  std::string usual(bytes);
  const std::string_view body = bytes.substr(bytes.empty() ? 0 : 1);
  if (const std::optional<Signature> plain = Signature::FromBytes(bytes)) {
    signer = RecoverSigner(digest, *plain);
    usual = plain->ToBytes();
  } else if (bytes.starts_with(kP256Envelope) && body.size() == kP256Bytes + 1) {
    // WebCrypto hashes whatever it is given to sign.
    const bool hashed_again = body.back() != 0;
    signer =
        SignerByP256(hashed_again ? crypto::Sha256({digest.bytes()}) : std::string(digest.bytes()),
                     body.substr(0, kP256Bytes));
    usual.back() = hashed_again ? '\1' : '\0';
  } else if (bytes.starts_with(kWebAuthnEnvelope) && body.size() >= kP256Bytes &&
             body.size() <= kMaxWebAuthnBytes) {
    const size_t numbers = body.size() - kP256Bytes;
    if (const auto signed_digest = WebAuthnDigest(digest, body.substr(0, numbers))) {
      signer = SignerByP256(*signed_digest, body.substr(numbers));
    }
  }
  if (!signer) return std::nullopt;
  return KeySignature{*signer, std::move(usual)};
}

}  // namespace tollbox::evm
