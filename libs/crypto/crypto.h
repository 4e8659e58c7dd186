#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

// Thin wrappers over OpenSSL. Byte strings are std::string.
namespace tollbox::crypto {

// These hash the parts as if they were joined, and give 32 bytes.
std::string Sha256(std::initializer_list<std::string_view> parts);
std::string Keccak256(std::initializer_list<std::string_view> parts);

// SHA-256 of bytes that come in pieces.
class Sha256Stream {
 public:
  Sha256Stream();
  void Add(std::string_view bytes);
  // Nothing may follow.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string RandomBytes(size_t count);
// A version 4 UUID, in lower case.
std::string RandomUuid();

// "0x" and lower-case digits.
std::string ToHex(std::string_view bytes);
// Wants "0x" and an even number of digits, of either case.
std::optional<std::string> FromHex(std::string_view text);

}  // namespace tollbox::crypto
