#pragma once

#include <absl/status/status.h>

#include <string_view>

#include "libs/json/value.h"

namespace tollbox::operations {

// Checks a request against one of our own schemas. These use only the JSON Schema keywords type,
// enum, minimum, maximum, maxItems, items, required, properties and additionalProperties.
// A member that is null counts as absent, unless its schema takes any type.
// InvalidArgument's message starts with the path of the first member that is wrong.
absl::Status CheckSchema(const json::Value& schema, const json::Value& value);

// Parses JSON that is part of this program. REQUIRES: it is valid.
json::Value Literal(std::string_view text);

}  // namespace tollbox::operations
