#include "operations/sandbox/arguments.h"

#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>

#include <algorithm>

namespace tollbox::operations {

std::span<const json::Value> Items(const json::Value& list) {
  return list.AsArray() ? std::span(*list.AsArray()) : std::span<const json::Value>();
}

size_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

absl::StatusOr<std::string> DecodeBase64(std::string_view field, std::string_view encoded) {
  std::string bytes;
  if (absl::Base64Unescape(encoded, &bytes) || absl::WebSafeBase64Unescape(encoded, &bytes)) {
    return bytes;
  }
  return Wrong(field, " must be base64.");
}

absl::StatusOr<std::string_view> ReadCode(const json::Value& arguments, std::string_view field,
                                          size_t max_characters) {
  const std::string_view code = absl::StripPrefix(arguments[field].Text(), "\uFEFF");
  if (absl::StripAsciiWhitespace(code).empty()) return Wrong(field, " must not be empty.");
  if (CountCharacters(code) > max_characters) {
    return Wrong(field, " must be at most ", max_characters, " characters.");
  }
  return code;
}

}  // namespace tollbox::operations
