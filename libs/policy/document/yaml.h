#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "libs/json/value.h"

namespace tollbox::policy {

// Reads one YAML document. A bare word is a number or a boolean only if JSON would take it for one,
// so `no` and `0xAb` stay text. `lines` gets each value's line, in the order written.
// InvalidArgument's message starts with the place: "line 3, column 7: ...".
absl::StatusOr<json::Value> ParseYaml(const std::string& text, std::vector<int>& lines);

}  // namespace tollbox::policy
