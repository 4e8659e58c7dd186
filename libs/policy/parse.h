#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <string_view>

#include "libs/policy/policy.h"

namespace tollbox::policy {

// Reads a policy in PolicyLayer's JSON form, whose tools must be among `tool_names`. Whatever would
// not be enforced is refused. InvalidArgument's message starts "<file_name>:<line>: ".
absl::StatusOr<Policy> Parse(std::string_view file_name, std::string_view text,
                             std::span<const std::string> tool_names);

}  // namespace tollbox::policy
