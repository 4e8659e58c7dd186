#include "libs/crypto/p256.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tollbox::crypto {
namespace {

using P256Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using P256Context = std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)>;

// Null unless the point is on the curve.
P256Key KeyAtPoint(std::string_view x_and_y) {
  std::string curve = SN_X9_62_prime256v1;
  std::string point = absl::StrCat("\x04", x_and_y);
  OSSL_PARAM parameters[] = {
      OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, curve.data(), 0),
      OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point.data(), point.size()),
      OSSL_PARAM_construct_end()};
  const P256Context context(EVP_PKEY_CTX_new_from_name(nullptr, "EC", nullptr), EVP_PKEY_CTX_free);
  EVP_PKEY* key = nullptr;
  EVP_PKEY_fromdata_init(context.get());
  EVP_PKEY_fromdata(context.get(), &key, EVP_PKEY_PUBLIC_KEY, parameters);
  return {key, EVP_PKEY_free};
}

std::vector<uint8_t> InDer(std::string_view r_and_s) {
  const auto* halves = reinterpret_cast<const uint8_t*>(r_and_s.data());
  const std::unique_ptr<ECDSA_SIG, decltype(&ECDSA_SIG_free)> pair(ECDSA_SIG_new(), ECDSA_SIG_free);
  ECDSA_SIG_set0(pair.get(), BN_bin2bn(halves, 32, nullptr), BN_bin2bn(halves + 32, 32, nullptr));
  std::vector<uint8_t> der(i2d_ECDSA_SIG(pair.get(), nullptr));
  uint8_t* end = der.data();
  i2d_ECDSA_SIG(pair.get(), &end);
  return der;
}

}  // namespace

bool VerifyP256(std::string_view public_key, std::string_view digest, std::string_view signature) {
  if (public_key.size() != 64 || digest.size() != 32 || signature.size() != 64) return false;
  // An error left on the thread would be taken for that of its next TLS call.
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  const P256Key key = KeyAtPoint(public_key);
  if (!key) return false;
  const P256Context context(EVP_PKEY_CTX_new(key.get(), nullptr), EVP_PKEY_CTX_free);
  const std::vector<uint8_t> der = InDer(signature);
  return EVP_PKEY_verify_init(context.get()) == 1 &&
         EVP_PKEY_verify(context.get(), der.data(), der.size(),
                         reinterpret_cast<const uint8_t*>(digest.data()), digest.size()) == 1;
}

}  // namespace tollbox::crypto
