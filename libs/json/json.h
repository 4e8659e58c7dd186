#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "libs/json/value.h"

namespace tollbox::json {

inline constexpr int kMaxDepth = 64;

// Reads strict JSON, after an optional byte-order mark. Refuses duplicate keys, bad UTF-8, lone
// surrogates, nesting past `max_depth`, and fractions or exponents beyond a double's range.
// InvalidArgument's message starts with the place: "line 3, column 7: ...".
absl::StatusOr<Value> Parse(std::string_view text, int max_depth = kMaxDepth);

// Compact text, with members and number literals as they are. Bad UTF-8 becomes U+FFFD.
std::string Write(const Value& value);

// The same, indented for people.
std::string WritePretty(const Value& value);

// RFC 8785, except that integers past 2^53 keep their digits.
std::string Canonical(const Value& value);

}  // namespace tollbox::json
