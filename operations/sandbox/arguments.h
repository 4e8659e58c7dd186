#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include <span>
#include <string>
#include <string_view>

#include "libs/json/value.h"

// Small parts of reading a sandbox's request.
namespace tollbox::operations {

// REQUIRES: the first word is the field's name.
absl::Status Wrong(const auto&... words) {
  return absl::InvalidArgumentError(absl::StrCat(words...));
}

// A list's items, or none if it is absent.
std::span<const json::Value> Items(const json::Value& list);

// REQUIRES: `text` is valid UTF-8.
size_t CountCharacters(std::string_view text);

// Takes either alphabet, padded or not.
absl::StatusOr<std::string> DecodeBase64(std::string_view field, std::string_view encoded);

// Source code, without the byte-order mark that an editor may have left at its start.
absl::StatusOr<std::string_view> ReadCode(const json::Value& arguments, std::string_view field,
                                          size_t max_characters = 262'144);

}  // namespace tollbox::operations
