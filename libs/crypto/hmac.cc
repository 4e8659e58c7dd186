#include "libs/crypto/hmac.h"

#include <absl/log/absl_check.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

namespace tollbox::crypto {

std::string HmacSha256(std::string_view key, std::string_view message) {
  std::string mac(32, '\0');
  ABSL_CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                  reinterpret_cast<const uint8_t*>(message.data()), message.size(),
                  reinterpret_cast<uint8_t*>(mac.data()), nullptr) != nullptr);
  return mac;
}

bool SecretsEqual(std::string_view one, std::string_view other) {
  return one.size() == other.size() && CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

}  // namespace tollbox::crypto
