#include "libs/crypto/jwt_key.h"

#include <absl/log/absl_check.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

namespace tollbox::crypto {
namespace {

using Key = std::shared_ptr<EVP_PKEY>;

constexpr int kScalarBytes = 32;
constexpr size_t kPairBytes = 64;

const uint8_t* In(std::string_view bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }
uint8_t* Out(std::string& bytes) { return reinterpret_cast<uint8_t*>(bytes.data()); }

Key ReadP256(std::string_view text) {
  // A key that was copied out of a JSON file has its line breaks escaped.
  const std::string pem = absl::StrReplaceAll(text, {{"\\n", "\n"}});
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  const Key key(PEM_read_bio_PrivateKey(input.get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  char curve[32] = {};
  if (key) EVP_PKEY_get_group_name(key.get(), curve, sizeof(curve), nullptr);
  return std::string_view(curve) == SN_X9_62_prime256v1 ? key : nullptr;
}

Key ReadEd25519(std::string_view text) {
  std::string pair;
  if (!absl::Base64Unescape(text, &pair) || pair.size() != kPairBytes) return nullptr;
  return {EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, In(pair), kScalarBytes),
          EVP_PKEY_free};
}

// OpenSSL gives r and s in DER, and a token has them side by side.
std::string SideBySide(std::string_view der) {
  const uint8_t* start = In(der);
  const std::unique_ptr<ECDSA_SIG, decltype(&ECDSA_SIG_free)> signature(
      d2i_ECDSA_SIG(nullptr, &start, std::ssize(der)), ECDSA_SIG_free);
  std::string bytes(kPairBytes, '\0');
  BN_bn2binpad(ECDSA_SIG_get0_r(signature.get()), Out(bytes), kScalarBytes);
  BN_bn2binpad(ECDSA_SIG_get0_s(signature.get()), Out(bytes) + kScalarBytes, kScalarBytes);
  return bytes;
}

}  // namespace

std::optional<JwtKey> JwtKey::Parse(std::string_view text) {
  Key key = text.starts_with("-----BEGIN") ? ReadP256(text) : ReadEd25519(text);
  if (!key) return std::nullopt;
  return JwtKey(std::move(key));
}

std::string_view JwtKey::algorithm() const {
  return EVP_PKEY_get_id(key_.get()) == EVP_PKEY_ED25519 ? "EdDSA" : "ES256";
}

std::string JwtKey::Sign(std::string_view header, std::string_view claims) const {
  const std::string message =
      absl::StrCat(absl::WebSafeBase64Escape(header), ".", absl::WebSafeBase64Escape(claims));
  const bool ecdsa = algorithm() == "ES256";
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  ABSL_CHECK_EQ(EVP_DigestSignInit(context.get(), nullptr, ecdsa ? EVP_sha256() : nullptr, nullptr,
                                   key_.get()),
                1);
  size_t size = EVP_PKEY_get_size(key_.get());
  std::string signature(size, '\0');
  ABSL_CHECK_EQ(EVP_DigestSign(context.get(), Out(signature), &size, In(message), message.size()),
                1);
  signature.resize(size);
  return absl::StrCat(message, ".",
                      absl::WebSafeBase64Escape(ecdsa ? SideBySide(signature) : signature));
}

}  // namespace tollbox::crypto
