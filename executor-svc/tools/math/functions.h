#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string_view>

#include "executor-svc/tools/math/number.h"

namespace tollbox::executor::tools::math {

using Arguments = std::span<const Number>;
using Result = absl::StatusOr<Number>;

struct Function {
  std::string_view name;
  // A constant has no arguments.
  size_t least_arguments;
  size_t most_arguments;
  Result (*apply)(Arguments);
};

// The operators, and all else that takes exact numbers to exact numbers.
std::span<const Function> ExactFunctions();
// Constants, logarithms and trigonometry.
std::span<const Function> RealFunctions();

// Exact if the result is a fraction that fits.
Result Power(const Number& base, const Number& exponent);
// Approximate. REQUIRES: `base` is positive.
Result RealPower(const Rational& base, const Rational& exponent);

}  // namespace tollbox::executor::tools::math
