#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// What a JSON number's literal means. Each costs time linear in the literal's length.
namespace tollbox::json {

// It has neither a fraction nor an exponent.
bool IsIntegerLiteral(std::string_view literal);

// The nearest double, unless that would be infinite, or zero for a number that is not.
std::optional<double> LiteralToDouble(std::string_view literal);

// The exact value, if it is whole and fits.
std::optional<int64_t> LiteralToInteger(std::string_view literal);

// Orders the exact values.
std::strong_ordering CompareLiterals(std::string_view left, std::string_view right);

// An integer literal as it is, and any other as JavaScript prints its double. The result is its
// own canonical form: a double that prints as an integer keeps those digits when read again.
std::string CanonicalLiteral(std::string_view literal);

}  // namespace tollbox::json
