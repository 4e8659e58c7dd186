#include "libs/tlog/keys.h"

#include <absl/log/absl_check.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <openssl/evp.h>

#include <algorithm>

#include "libs/crypto/crypto.h"
#include "libs/text/text.h"
#include "libs/tlog/encoding.h"

namespace tollbox::tlog {
namespace {

constexpr std::string_view kEd25519 = "\1";
constexpr std::string_view kSecretPrefix = "PRIVATE+KEY+";
constexpr size_t kKeyBytes = 32;
constexpr size_t kSignatureBytes = 64;

using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;
Context NewContext() { return {EVP_MD_CTX_new(), EVP_MD_CTX_free}; }

const uint8_t* In(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }
uint8_t* Out(std::string& bytes) { return reinterpret_cast<uint8_t*>(bytes.data()); }

std::string RawKey(const EVP_PKEY* key, int (*get)(const EVP_PKEY*, uint8_t*, size_t*)) {
  std::string bytes(kKeyBytes, '\0');
  size_t size = bytes.size();
  ABSL_CHECK(get(key, Out(bytes), &size) == 1);
  return bytes;
}

// Both kinds of key are written as <name>+<id>+<base64 of the algorithm and 32 bytes>.
struct KeyFields {
  std::string_view name;
  std::string id;
  std::string key;
};

std::string JoinKey(std::string_view name, std::string_view id, std::string_view key) {
  return absl::StrCat(name, "+", absl::BytesToHexString(id), "+",
                      absl::Base64Escape(absl::StrCat(kEd25519, key)));
}

std::optional<KeyFields> SplitKey(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, absl::MaxSplits('+', 2));
  if (parts.size() != 3 || !IsValidKeyName(parts[0])) return std::nullopt;
  const std::optional<std::string> id = crypto::FromHex(absl::StrCat("0x", parts[1]));
  const std::optional<std::string> key = ParseBase64(parts[2]);
  if (!id || !key || key->size() != 1 + kKeyBytes || !key->starts_with(kEd25519)) {
    return std::nullopt;
  }
  return KeyFields{parts[0], *id, key->substr(1)};
}

std::string_view Trim(std::string_view text) {
  return absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
}

absl::Status WrongId() {
  return absl::InvalidArgumentError(
      "the key's id does not match its name and bytes, so it was edited or damaged; copy it again");
}

}  // namespace

bool IsValidKeyName(std::string_view name) {
  const auto forbidden = [](unsigned char c) { return c <= ' ' || c == 0x7F || c == '+'; };
  return !name.empty() && text::IsValidUtf8(name) && std::ranges::none_of(name, forbidden);
}

VerifierKey::VerifierKey(std::string_view name, std::string public_key)
    : name_(name),
      public_key_(std::move(public_key)),
      id_(crypto::Sha256({name_, "\n", kEd25519, public_key_}).substr(0, kKeyIdBytes)) {}

absl::StatusOr<VerifierKey> VerifierKey::Parse(std::string_view text) {
  text = Trim(text);
  if (text.starts_with(kSecretPrefix)) {
    return absl::InvalidArgumentError("this is a log's private key; use its verifier key");
  }
  std::optional<KeyFields> fields = SplitKey(text);
  if (!fields) {
    return absl::InvalidArgumentError(
        "not an Ed25519 verifier key, which looks like <origin>+<8 hex digits>+<base64>");
  }
  VerifierKey key(fields->name, std::move(fields->key));
  if (key.id() != fields->id) return WrongId();
  return key;
}

std::string VerifierKey::ToString() const { return JoinKey(name_, id_, public_key_); }

bool VerifierKey::Verify(std::string_view message, std::string_view signature) const {
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, In(public_key_), public_key_.size()),
      EVP_PKEY_free);
  const Context context = NewContext();
  return key && context &&
         EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
         EVP_DigestVerify(context.get(), In(signature), signature.size(), In(message),
                          message.size()) == 1;
}

absl::StatusOr<SignerKey> SignerKey::Generate(std::string_view name) {
  return FromSeed(name, crypto::RandomBytes(kKeyBytes));
}

absl::StatusOr<SignerKey> SignerKey::FromSeed(std::string_view name, std::string_view seed) {
  if (!IsValidKeyName(name)) {
    return absl::InvalidArgumentError(absl::StrCat(
        text::Quote(name), " cannot name a log; use something like example.com/log, with no space ",
        "or \"+\""));
  }
  std::shared_ptr<EVP_PKEY> key(
      EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, In(seed), seed.size()),
      EVP_PKEY_free);
  ABSL_CHECK(key != nullptr);
  VerifierKey verifier(name, RawKey(key.get(), EVP_PKEY_get_raw_public_key));
  return SignerKey(std::move(key), std::move(verifier));
}

absl::StatusOr<SignerKey> SignerKey::Parse(std::string_view text) {
  text = Trim(text);
  const std::optional<KeyFields> fields =
      absl::ConsumePrefix(&text, kSecretPrefix) ? SplitKey(text) : std::nullopt;
  if (!fields) {
    return absl::InvalidArgumentError(
        "not an Ed25519 private key, which looks like PRIVATE+KEY+<origin>+<8 hex "
        "digits>+<base64>");
  }
  absl::StatusOr<SignerKey> key = FromSeed(fields->name, fields->key);
  if (key.ok() && key->verifier().id() != fields->id) return WrongId();
  return key;
}

std::string SignerKey::ToSecretString() const {
  return absl::StrCat(kSecretPrefix, JoinKey(verifier_.name(), verifier_.id(),
                                             RawKey(key_.get(), EVP_PKEY_get_raw_private_key)));
}

std::string SignerKey::Sign(std::string_view message) const {
  std::string signature(kSignatureBytes, '\0');
  size_t size = signature.size();
  const Context context = NewContext();
  ABSL_CHECK(
      context && EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key_.get()) == 1 &&
      EVP_DigestSign(context.get(), Out(signature), &size, In(message), message.size()) == 1);
  return signature;
}

}  // namespace tollbox::tlog
