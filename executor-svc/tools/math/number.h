#pragma once

#include <absl/status/statusor.h>

#include <boost/multiprecision/cpp_int.hpp>
#include <optional>
#include <string>
#include <string_view>

// InvalidArgument, here and in the rest of this folder, is in words for the caller.
namespace tollbox::executor::tools::math {

namespace mp = boost::multiprecision;
using Integer = mp::number<mp::cpp_int_backend<>, mp::et_off>;
using Rational = mp::number<mp::cpp_rational_backend, mp::et_off>;

// No number has more digits than this before its point, or more zeros after it.
inline constexpr int kMaxDigits = 10'000;
// What an approximate number carries, how many of those we rely on, and how many are shown.
inline constexpr int kCarriedDigits = 120;
inline constexpr int kTrustedDigits = 80;
inline constexpr int kShownDigits = 30;

struct Number {
  // Refuses a value that is out of range, and approximates a fraction that has grown too long.
  static absl::StatusOr<Number> Make(const Rational& value, bool exact);
  // Decimal text, with an optional sign and exponent.
  static absl::StatusOr<Number> Parse(std::string_view text);

  // The value without its doubtful digits, for decisions: floor(ln(e^3)) must be 3.
  Rational Trusted() const;
  std::optional<Integer> Whole() const;
  // Every digit of an exact decimal, and kShownDigits of anything else.
  std::string ToString() const;

  Rational value;
  bool exact = true;
};

absl::Status OutOfRange();

Rational PowerOfTen(int exponent);
Integer Floor(const Rational& value);
// Halves go away from zero.
Integer Round(const Rational& value);
// Whether `value` is no more than the error that an approximate number like `scale` may carry.
bool IsNoise(const Rational& value, const Rational& scale);

}  // namespace tollbox::executor::tools::math
