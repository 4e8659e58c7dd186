#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Between dollars as people write them and USDC's atomic units, which are millionths.
namespace tollbox::evm {

// Such as "0.01", ".5" or "$2". Nothing if it is negative, finer than a unit, or over a billion.
std::optional<int64_t> ParseDollars(std::string_view text);

// With at least two decimals: "0.01", "2.00", "0.0005".
std::string FormatDollars(int64_t units);

}  // namespace tollbox::evm
