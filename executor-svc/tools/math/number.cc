#include "executor-svc/tools/math/number.h"

#include <absl/strings/numbers.h>
#include <re2/re2.h>

#include <cmath>
#include <numbers>

#include "executor-svc/tools/pure.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools::math {
namespace {

constexpr double kBitsPerDigit = std::numbers::ln10 / std::numbers::ln2;
constexpr int kMaxBits = static_cast<int>(kMaxDigits * kBitsPerDigit) + 1;

// REQUIRES: `whole` is not zero.
int Bits(const Integer& whole) { return static_cast<int>(msb(abs(whole))) + 1; }

// The power of ten of the first digit. REQUIRES: `value` is not zero.
int Exponent(const Rational& value) {
  const int bits = Bits(numerator(value)) - Bits(denominator(value));
  const int guess = static_cast<int>(std::floor((bits + 1) / kBitsPerDigit));
  return abs(value) >= PowerOfTen(guess) ? guess : guess - 1;
}

Rational Significant(const Rational& value, int digits) {
  if (value == 0) return value;
  const Rational scale = PowerOfTen(digits - 1 - Exponent(value));
  return Round(value * scale) / scale;
}

// Nothing, if its decimal never ends.
std::optional<std::string> Decimal(const Rational& value) {
  // The denominator of a decimal is some twos and some fives, and has a bit for each at least.
  const Integer below = denominator(value);
  const int places = Bits(below);
  Integer scaled, remainder;
  divide_qr(abs(numerator(value)) * numerator(PowerOfTen(places)), below, scaled, remainder);
  if (remainder != 0) return std::nullopt;

  std::string digits = scaled.str();
  if (std::ssize(digits) <= places) digits.insert(0, places + 1 - digits.size(), '0');
  digits.insert(digits.size() - places, ".");
  digits.erase(digits.find_last_not_of('0') + 1);
  if (digits.back() == '.') digits.pop_back();
  return value < 0 ? "-" + digits : digits;
}

}  // namespace

absl::Status OutOfRange() {
  return Fail("A number is too large or too small: it would need over ", kMaxDigits, " digits.");
}

Rational PowerOfTen(int exponent) {
  const Integer power = pow(Integer(10), std::abs(exponent));
  return exponent < 0 ? Rational(Integer(1), power) : Rational(power);
}

Integer Floor(const Rational& value) {
  Integer quotient, remainder;
  divide_qr(numerator(value), denominator(value), quotient, remainder);
  return remainder < 0 ? quotient - 1 : quotient;
}

Integer Round(const Rational& value) { return Floor(abs(value) + Rational(1, 2)) * value.sign(); }

bool IsNoise(const Rational& value, const Rational& scale) {
  return abs(value) * PowerOfTen(kTrustedDigits) < abs(scale);
}

absl::StatusOr<Number> Number::Make(const Rational& value, bool exact) {
  if (value == 0) return Number{value, exact};
  const int below = Bits(denominator(value));
  if (std::abs(Bits(numerator(value)) - below) > kMaxBits) return OutOfRange();
  if (exact && below <= kMaxBits) return Number{value, true};
  return Number{Significant(value, kCarriedDigits), false};
}

absl::StatusOr<Number> Number::Parse(std::string_view text) {
  static const LazyRE2 kDecimal = {R"(\s*([+-]?)(\d*)\.?(\d*)(?:[eE]([+-]?\d+))?\s*)"};
  std::string sign, whole, fraction, exponent_text;
  if (!RE2::FullMatch(text, *kDecimal, &sign, &whole, &fraction, &exponent_text) ||
      (whole.empty() && fraction.empty())) {
    return Fail(text::Quote(text), " is not a decimal number.");
  }
  // Boost takes a leading zero to mean octal.
  std::string digits = whole + fraction;
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return Number();
  int exponent = 0;
  if (whole.size() + fraction.size() > kMaxDigits + 1 ||
      (!exponent_text.empty() && !absl::SimpleAtoi(exponent_text, &exponent)) ||
      exponent > 2 * kMaxDigits || exponent < -2 * kMaxDigits) {
    return OutOfRange();
  }
  const Rational size = Integer(digits) * PowerOfTen(exponent - static_cast<int>(fraction.size()));
  return Make(sign == "-" ? -size : size, true);
}

Rational Number::Trusted() const { return exact ? value : Significant(value, kTrustedDigits); }

std::optional<Integer> Number::Whole() const {
  const Rational trusted = Trusted();
  if (denominator(trusted) != 1) return std::nullopt;
  return numerator(trusted);
}

std::string Number::ToString() const {
  if (value == 0) return "0";
  if (const std::optional<std::string> all = exact ? Decimal(value) : std::nullopt) return *all;
  const Rational shown = Significant(value, kShownDigits);
  const int exponent = Exponent(shown);
  if (std::abs(exponent) < kShownDigits) return *Decimal(shown);
  return absl::StrCat(*Decimal(shown / PowerOfTen(exponent)), exponent < 0 ? "e" : "e+", exponent);
}

}  // namespace tollbox::executor::tools::math
