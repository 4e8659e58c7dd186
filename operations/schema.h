#pragma once

#include <absl/status/status.h>

#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"

namespace tollbox::operations {

// Checks a request against one of our own schemas. These use only the JSON Schema keywords type,
// enum, minimum, maximum, maxItems, items, required, properties and additionalProperties.
// A member that is null counts as absent, unless its schema takes any type.
// InvalidArgument's message starts with the path of the first member that is wrong.
absl::Status CheckSchema(const json::Value& schema, const json::Value& value);

// `value`, with each choice spelt as its enum has it: people write SHA-256, sha256 and sha_256.
json::Value Respell(const json::Value& schema, json::Value value);

// A sentence for each of the first few members that the schema does not know, and so ignores.
std::vector<std::string> DescribeIgnored(const json::Value& schema, const json::Value& value);

// Parses JSON that is part of this program. REQUIRES: it is valid.
json::Value Literal(std::string_view text);

}  // namespace tollbox::operations
