#include "libs/json/number.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <limits>
#include <tuple>

namespace tollbox::json {
namespace {

// The value is 0.<digits> times ten to the power of `point`.
struct Decimal {
  std::string_view sign;
  // With no zero at either end, so empty for zero.
  std::string digits;
  int64_t point = 0;
};

Decimal ToDecimal(std::string_view literal) {
  Decimal decimal;
  if (literal.starts_with('-')) {
    decimal.sign = "-";
    literal.remove_prefix(1);
  }
  int32_t exponent = 0;
  if (const size_t mark = literal.find_first_of("eE"); mark != std::string_view::npos) {
    // One that does not fit, whatever its sign, puts the point far outside any range of ours.
    if (!absl::SimpleAtoi(literal.substr(mark + 1), &exponent)) {
      exponent = std::numeric_limits<int32_t>::max();
    }
    literal = literal.substr(0, mark);
  }
  const std::string_view whole = literal.substr(0, literal.find('.'));
  const std::string digits =
      absl::StrCat(whole, whole.size() < literal.size() ? literal.substr(whole.size() + 1) : "");
  const size_t first = digits.find_first_not_of('0');
  if (first == std::string::npos) return decimal;
  decimal.digits = digits.substr(first, digits.find_last_not_of('0') + 1 - first);
  decimal.point = std::ssize(whole) - static_cast<int64_t>(first) + exponent;
  return decimal;
}

// ECMAScript's Number::toString.
std::string FormatDouble(double number) {
  std::array<char, 32> shortest{};
  const char* end =
      std::to_chars(shortest.begin(), shortest.end(), number, std::chars_format::scientific).ptr;
  auto [sign, digits, point] = ToDecimal({shortest.data(), end});
  if (digits.empty()) return "0";

  if (point > 21 || point <= -6) {
    if (digits.size() > 1) digits.insert(1, ".");
    return absl::StrCat(sign, digits, point > 0 ? "e+" : "e-", std::abs(point - 1));
  }
  if (point <= 0) return absl::StrCat(sign, "0.", std::string(-point, '0'), digits);
  if (point < std::ssize(digits)) {
    digits.insert(point, ".");
  } else {
    digits.resize(point, '0');
  }
  return absl::StrCat(sign, digits);
}

}  // namespace

bool IsIntegerLiteral(std::string_view literal) {
  return literal.find_first_of(".eE") == std::string_view::npos;
}

std::optional<double> LiteralToDouble(std::string_view literal) {
  double number = 0;
  if (std::from_chars(literal.begin(), literal.end(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

std::optional<int64_t> LiteralToInteger(std::string_view literal) {
  constexpr int64_t kMaxDigits = std::numeric_limits<int64_t>::digits10 + 1;
  auto [sign, digits, point] = ToDecimal(literal);
  if (digits.empty()) return 0;
  if (point < std::ssize(digits) || point > kMaxDigits) return std::nullopt;
  digits.resize(point, '0');
  int64_t number = 0;
  if (!absl::SimpleAtoi(absl::StrCat(sign, digits), &number)) return std::nullopt;
  return number;
}

std::strong_ordering CompareLiterals(std::string_view left, std::string_view right) {
  const Decimal a = ToDecimal(left);
  const Decimal b = ToDecimal(right);
  const auto sign = [](const Decimal& it) {
    if (it.digits.empty()) return 0;
    return it.sign.empty() ? 1 : -1;
  };
  if (sign(a) != sign(b)) return sign(a) <=> sign(b);
  const auto size_a = std::tie(a.point, a.digits), size_b = std::tie(b.point, b.digits);
  return sign(a) < 0 ? size_b <=> size_a : size_a <=> size_b;
}

std::string CanonicalLiteral(std::string_view literal) {
  if (IsIntegerLiteral(literal)) return std::string(literal == "-0" ? "0" : literal);
  const std::optional<double> number = LiteralToDouble(literal);
  return number ? FormatDouble(*number) : std::string(literal);
}

}  // namespace tollbox::json
