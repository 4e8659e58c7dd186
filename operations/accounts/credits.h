#pragma once

#include <optional>
#include <string_view>

#include "operations/operation.h"

namespace tollbox::operations {

// What one purchase may be, in millionths of a dollar.
inline constexpr int64_t kLeastCredit = 10'000;
inline constexpr int64_t kMostCredit = 10'000'000'000;

// Buying credit. It is held, authorized, logged and paid for as any job is, and runs nothing. Its
// reply carries a key, so it has a route of its own and is in no list of what can be run.
const Operation& Credits();

// The millionths of a dollar that a price class of Credits() buys. Nothing for any other class.
std::optional<int64_t> CreditIn(std::string_view price_class);

}  // namespace tollbox::operations
