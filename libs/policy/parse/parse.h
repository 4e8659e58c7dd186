#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libs/policy/check.h"
#include "libs/policy/document/document.h"
#include "libs/policy/policy.h"

namespace tollbox::policy {

// Reads a policy in PolicyLayer's form, as JSON or YAML, whose tools must be among `tools`.
// Whatever would not be enforced is refused.
// InvalidArgument's message starts "<file_name>:<line>: ".
absl::StatusOr<Policy> Parse(std::string_view file_name, std::string_view bytes,
                             std::span<const Tool> tools);

// Gives the secret that a header's `file` or `env`, which is the `kind`, names.
using SecretReader =
    std::function<absl::StatusOr<std::string>(std::string_view kind, const std::string& name)>;

// Reads {"checks": [...]}. InvalidArgument's message starts "<file_name>:<line>: ".
absl::StatusOr<std::vector<Check>> ParseChecks(std::string_view file_name, std::string_view bytes,
                                               std::span<const Tool> tools,
                                               const SecretReader& read_secret);

// Reads a list of tools' names, where "*" stands for all.
absl::StatusOr<std::set<std::string, std::less<>>> ReadToolNames(const Field& list,
                                                                 std::span<const Tool> tools);

// What is valid in a policy, but is unlikely to do what its author meant.
std::vector<std::string> Warnings(const Policy& policy, std::span<const Tool> tools);

}  // namespace tollbox::policy
