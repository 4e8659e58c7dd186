#pragma once

#include <string>

#include "libs/policy/policy.h"

namespace tollbox::policy {

// Whether the policy refuses the tool whatever the call, so that no list should offer it.
bool AlwaysRefuses(const Policy& policy, const std::string& tool);

}  // namespace tollbox::policy
