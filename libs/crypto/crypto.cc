#include "libs/crypto/crypto.h"

#include <absl/log/absl_check.h>
#include <absl/strings/escaping.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <memory>

namespace tollbox::crypto {
namespace {

unsigned char* Raw(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

std::string Digest(const EVP_MD* algorithm, std::initializer_list<std::string_view> parts) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  ABSL_CHECK_EQ(EVP_DigestInit_ex(context.get(), algorithm, nullptr), 1);
  for (const std::string_view part : parts) {
    ABSL_CHECK_EQ(EVP_DigestUpdate(context.get(), part.data(), part.size()), 1);
  }
  std::string digest(32, '\0');
  ABSL_CHECK_EQ(EVP_DigestFinal_ex(context.get(), Raw(digest), nullptr), 1);
  return digest;
}

}  // namespace

std::string Sha256(std::initializer_list<std::string_view> parts) {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  return Digest(algorithm, parts);
}

std::string Keccak256(std::initializer_list<std::string_view> parts) {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "KECCAK-256", nullptr);
  return Digest(algorithm, parts);
}

Sha256Stream::Sha256Stream() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  ABSL_CHECK_EQ(EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr), 1);
}

void Sha256Stream::Add(std::string_view bytes) {
  ABSL_CHECK_EQ(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()), 1);
}

std::string Sha256Stream::Finish() {
  std::string digest(32, '\0');
  ABSL_CHECK_EQ(EVP_DigestFinal_ex(context_.get(), Raw(digest), nullptr), 1);
  return digest;
}

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  ABSL_CHECK_EQ(RAND_bytes(Raw(bytes), static_cast<int>(count)), 1);
  return bytes;
}

std::string RandomUuid() {
  std::string bytes = RandomBytes(16);
  Raw(bytes)[6] = (Raw(bytes)[6] & 0x0f) | 0x40;
  Raw(bytes)[8] = (Raw(bytes)[8] & 0x3f) | 0x80;
  std::string uuid = absl::BytesToHexString(bytes);
  for (const size_t dash : {8, 13, 18, 23}) uuid.insert(dash, "-");
  return uuid;
}

std::string ToHex(std::string_view bytes) { return "0x" + absl::BytesToHexString(bytes); }

std::optional<std::string> FromHex(std::string_view text) {
  std::string bytes;
  if (!text.starts_with("0x") || !absl::HexStringToBytes(text.substr(2), &bytes))
    return std::nullopt;
  return bytes;
}

}  // namespace tollbox::crypto
