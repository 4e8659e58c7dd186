#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_pkey_st;

namespace tollbox::crypto {

// A private key that signs JSON Web Tokens. Thread-safe.
class JwtKey {
 public:
  // A P-256 key in PEM, or an Ed25519 seed and public key in base64.
  static std::optional<JwtKey> Parse(std::string_view text);

  // The header's `alg`: "ES256" or "EdDSA".
  std::string_view algorithm() const;
  // The compact token for these two JSON texts.
  std::string Sign(std::string_view header, std::string_view claims) const;

 private:
  explicit JwtKey(std::shared_ptr<evp_pkey_st> key) : key_(std::move(key)) {}

  std::shared_ptr<evp_pkey_st> key_;
};

}  // namespace tollbox::crypto
