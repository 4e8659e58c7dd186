#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

// Text by Unicode's rules, from ICU. All of it is valid UTF-8, and a view is a part of the input.
// InvalidArgument: the text is of a size or a shape that would be slow.
namespace tollbox::executor::tools::unicode {

enum class Case { kUpper, kLower, kTitle };

// `language` is a tag such as "tr", or empty.
absl::StatusOr<std::string> ChangeCase(std::string_view text, Case wanted,
                                       std::string_view language = "");

// `form` is NFC, NFD, NFKC or NFKD.
absl::StatusOr<std::string> Normalize(std::string_view text, std::string_view form);

// Writes any script in plain Latin letters, as far as that can be done.
absl::StatusOr<std::string> Romanize(std::string_view text);

// What a reader sees as one character: a letter with its accents, a flag, a family emoji.
absl::StatusOr<std::vector<std::string_view>> Characters(std::string_view text);

// A byte-order mark counts as white space.
std::string_view TrimStart(std::string_view text);
std::string_view TrimEnd(std::string_view text);
std::vector<std::string_view> SplitAtSpace(std::string_view text);

// Runs of letters and digits, also parted where the case turns: parse, HTTP, Reply.
std::vector<std::string_view> NameParts(std::string_view text);

}  // namespace tollbox::executor::tools::unicode
