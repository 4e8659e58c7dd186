#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

// Each decoder gives valid UTF-8, or InvalidArgument.
namespace tollbox::executor::tools::encodings {

// Takes both alphabets, with or without padding and line breaks.
absl::StatusOr<std::string> DecodeBase64(std::string_view text);
// Takes white space, and "0x" in front.
absl::StatusOr<std::string> DecodeHex(std::string_view text);
// Leaves "+" as it is.
absl::StatusOr<std::string> DecodeUrl(std::string_view text);

// Escapes all but RFC 3986's unreserved characters.
std::string EncodeUrl(std::string_view text);
std::string EscapeHtml(std::string_view text);

}  // namespace tollbox::executor::tools::encodings
