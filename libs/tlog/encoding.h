#pragma once

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The C2SP formats allow one spelling of each value, so these read only what they would write.
namespace tollbox::tlog {

inline std::optional<std::string> ParseBase64(std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes) || absl::Base64Escape(bytes) != text) return std::nullopt;
  return bytes;
}

inline std::optional<uint64_t> ParseDecimal(std::string_view text) {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(text, &number) || std::to_string(number) != text) return std::nullopt;
  return number;
}

}  // namespace tollbox::tlog
