#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <openssl/evp.h>

#include <map>
#include <ranges>

#include "executor-svc/tools/pure.h"

namespace tollbox::executor::tools {

Output HashGenerate(const json::Value& arguments) {
  static const std::map<std::string_view, const char*> openssl_names = {
      {"blake2b512", "BLAKE2B-512"},
      {"keccak256", "KECCAK-256"},
      {"md5", "MD5"},
      {"sha1", "SHA1"},
      {"sha224", "SHA224"},
      {"sha256", "SHA256"},
      {"sha3-256", "SHA3-256"},
      {"sha3-512", "SHA3-512"},
      {"sha384", "SHA384"},
      {"sha512", "SHA512"},
  };

  const std::string* input = arguments["input"].AsString();
  if (input == nullptr) return absl::InvalidArgumentError("input must be a string.");
  const json::Value& algorithm = arguments["algorithm"];
  const auto name = openssl_names.find(algorithm.IsNull() ? "sha256" : algorithm.Text());
  if (name == openssl_names.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "algorithm must be one of: ", absl::StrJoin(std::views::keys(openssl_names), ", "), "."));
  }

  unsigned char digest[EVP_MAX_MD_SIZE];
  size_t size = 0;
  if (EVP_Q_digest(nullptr, name->second, nullptr, input->data(), input->size(), digest, &size) !=
      1) {
    return absl::InternalError(absl::StrCat("OpenSSL does not offer ", name->second));
  }
  return json::Value(absl::BytesToHexString({reinterpret_cast<const char*>(digest), size}));
}

}  // namespace tollbox::executor::tools
