#pragma once

#include <span>
#include <string>
#include <vector>

#include "libs/policy/policy.h"

namespace tollbox::policy {

// What is valid in a policy, but is unlikely to do what its author meant.
std::vector<std::string> Warnings(const Policy& policy, std::span<const Tool> tools);

}  // namespace tollbox::policy
