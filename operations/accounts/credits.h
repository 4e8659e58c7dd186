#pragma once

#include <optional>
#include <string_view>

#include "operations/operation.h"

namespace tollbox::operations {

// Buying credit. It is held, authorized, logged and paid for as any job is, and runs nothing. Its
// reply carries a key, so it has a route of its own and is in no list of what can be run.
const Operation& Credits();

// The millionths of a dollar that a price class of Credits() buys. Nothing for any other class.
std::optional<int64_t> CreditIn(std::string_view price_class);

}  // namespace tollbox::operations
