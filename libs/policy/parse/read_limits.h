#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string_view>
#include <vector>

#include "libs/policy/document/field.h"
#include "libs/policy/policy.h"

namespace tollbox::policy {

// Reads a section's `limits` and `rate_limit`. `owner` keeps its counters apart from those of other
// sections, and `schemas` are those of the facts of the calls that it covers.
absl::StatusOr<std::vector<Limit>> ReadLimits(const Field& section, std::string_view owner,
                                              std::span<const json::Value> schemas);

}  // namespace tollbox::policy
