#include <absl/status/status_macros.h>

#include <algorithm>

#include "executor-svc/tools/math/functions.h"
#include "executor-svc/tools/pure.h"

namespace tollbox::executor::tools::math {
namespace {

// These leave room for Number::Make to judge, and keep each step cheap.
constexpr int kMaxPowerBits = 7 * kMaxDigits;
constexpr int kMaxFactors = 5000;
constexpr size_t kMaxArguments = 100;

Result Of(const Rational& value, Arguments from) {
  return Number::Make(value, std::ranges::all_of(from, &Number::exact));
}

// What rounding gives is exact, unless it reaches into the digits that we do not trust.
Result Rounded(const Rational& rounded, const Number& from, const Rational& unit = 1) {
  return Number::Make(rounded, from.exact || !IsNoise(unit, from.value));
}

Result Negate(const Number& x) { return Number{-x.value, x.exact}; }

Result Add(const Number& a, const Number& b) {
  const Rational sum = a.value + b.value;
  const bool exact = a.exact && b.exact;
  return Number::Make(!exact && IsNoise(sum, a.value) ? Rational(0) : sum, exact);
}

Result Multiply(const Number& a, const Number& b) {
  return Number::Make(a.value * b.value, a.exact && b.exact);
}

Result Divide(const Number& a, const Number& b) {
  if (b.value == 0) return Fail("Division by zero.");
  return Number::Make(a.value / b.value, a.exact && b.exact);
}

// The result has the sign of the divisor.
Result Modulo(Arguments x) {
  ABSL_ASSIGN_OR_RETURN(const Number quotient, Divide(x[0], x[1]));
  if (!quotient.exact && IsNoise(1, quotient.value)) {
    return Fail("The number is approximate, and too large for its remainder to be known.");
  }
  return Add(x[0], {-Floor(quotient.Trusted()) * x[1].value, x[1].exact});
}

Result Sum(Arguments x) {
  Number sum;
  for (const Number& term : x) {
    ABSL_ASSIGN_OR_RETURN(sum, Add(sum, term));
  }
  return sum;
}

Result Mean(Arguments x) {
  ABSL_ASSIGN_OR_RETURN(const Number sum, Sum(x));
  return Divide(sum, {x.size()});
}

Result Hypotenuse(Arguments x) {
  ABSL_ASSIGN_OR_RETURN(const Number sum, Of(x[0].value * x[0].value + x[1].value * x[1].value, x));
  return Power(sum, {Rational(1, 2)});
}

Result RoundTo(Arguments x) {
  const std::optional<Integer> places = x.size() > 1 ? x[1].Whole() : Integer(0);
  if (!places || abs(*places) > kMaxDigits) return Fail("round needs a whole number of places.");
  const Rational unit = PowerOfTen(-static_cast<int>(*places));
  return Rounded(Round(x[0].Trusted() / unit) * unit, x[0], unit);
}

Result Truncate(Arguments x) {
  return Rounded(Floor(abs(x[0].Trusted())) * x[0].value.sign(), x[0]);
}

absl::StatusOr<Integer> Natural(const Number& x) {
  const std::optional<Integer> whole = x.Whole();
  if (!whole || *whole < 0 || (!x.exact && IsNoise(1, x.value))) {
    return Fail("This needs whole numbers from 0 up, not ", x.ToString().substr(0, 40), ".");
  }
  return *whole;
}

// n (n - 1) ... to `count` factors, and if `unordered`, divided by count!.
Result Arrangements(const Number& of, const Number& taken, bool unordered) {
  ABSL_ASSIGN_OR_RETURN(const Integer n, Natural(of));
  ABSL_ASSIGN_OR_RETURN(Integer count, Natural(taken));
  if (count > n) return Number();
  if (unordered) count = std::min(count, n - count);
  if (count > kMaxFactors) return Fail("This would multiply over ", kMaxFactors, " numbers.");
  Integer product = 1;
  for (int i = 0; i < count; ++i) {
    product = product * (n - i) / (unordered ? i + 1 : 1);
    if (msb(product) > kMaxPowerBits) return OutOfRange();
  }
  return Number::Make(product, true);
}

Result Common(Arguments x, bool multiple) {
  Number result{multiple ? 1 : 0};
  for (const Number& each : x) {
    ABSL_ASSIGN_OR_RETURN(const Integer next, Natural({abs(each.value), each.exact}));
    const Integer so_far = numerator(result.value);
    ABSL_ASSIGN_OR_RETURN(result,
                          Number::Make(multiple ? lcm(so_far, next) : gcd(so_far, next), true));
  }
  return result;
}

// By Newton's method, which Boost has only for square roots. REQUIRES: `whole` is positive.
std::optional<Integer> ExactRoot(const Integer& whole, const Integer& degree) {
  constexpr int kMaxDegree = 16;
  if (degree == 1 || whole == 1) return whole;
  if (degree > kMaxDegree) return std::nullopt;
  const auto n = static_cast<unsigned>(degree);
  Integer root = Integer(1) << (msb(whole) / n + 1);
  for (;;) {
    const Integer next = ((n - 1) * root + whole / pow(root, n - 1)) / n;
    if (next >= root) break;
    root = next;
  }
  return pow(root, n) == whole ? std::optional(root) : std::nullopt;
}

// REQUIRES: `base` is positive.
std::optional<Rational> ExactPower(const Rational& base, const Rational& exponent) {
  const std::optional<Integer> above = ExactRoot(numerator(base), denominator(exponent));
  const std::optional<Integer> below = ExactRoot(denominator(base), denominator(exponent));
  if (!above || !below) return std::nullopt;
  if (*above == *below) return 1;
  const Integer times = abs(numerator(exponent));
  if (times * (msb(std::max(*above, *below)) + 1) > kMaxPowerBits) return std::nullopt;
  const Integer up = pow(*above, static_cast<unsigned>(times));
  const Integer down = pow(*below, static_cast<unsigned>(times));
  return exponent < 0 ? Rational(down, up) : Rational(up, down);
}

constexpr Function kExactFunctions[] = {
    {"+", 2, 2, [](Arguments x) { return Add(x[0], x[1]); }},
    {"-", 2, 2, [](Arguments x) { return Add(x[0], *Negate(x[1])); }},
    {"*", 2, 2, [](Arguments x) { return Multiply(x[0], x[1]); }},
    {"/", 2, 2, [](Arguments x) { return Divide(x[0], x[1]); }},
    {"%", 2, 2, Modulo},
    {"^", 2, 2, [](Arguments x) { return Power(x[0], x[1]); }},
    {"neg", 1, 1, [](Arguments x) { return Negate(x[0]); }},
    {"mod", 2, 2, Modulo},
    {"pow", 2, 2, [](Arguments x) { return Power(x[0], x[1]); }},
    {"sqrt", 1, 1, [](Arguments x) { return Power(x[0], {Rational(1, 2)}); }},
    {"cbrt", 1, 1, [](Arguments x) { return Power(x[0], {Rational(1, 3)}); }},
    {"hypot", 2, 2, Hypotenuse},
    {"abs", 1, 1, [](Arguments x) { return Of(abs(x[0].value), x); }},
    {"sign", 1, 1, [](Arguments x) { return Number::Make(x[0].value.sign(), true); }},
    {"floor", 1, 1, [](Arguments x) { return Rounded(Floor(x[0].Trusted()), x[0]); }},
    {"ceil", 1, 1, [](Arguments x) { return Rounded(-Floor(-x[0].Trusted()), x[0]); }},
    {"trunc", 1, 1, Truncate},
    {"round", 1, 2, RoundTo},
    {"min", 1, kMaxArguments,
     [](Arguments x) -> Result { return std::ranges::min(x, std::less(), &Number::value); }},
    {"max", 1, kMaxArguments,
     [](Arguments x) -> Result { return std::ranges::max(x, std::less(), &Number::value); }},
    {"sum", 1, kMaxArguments, Sum},
    {"mean", 1, kMaxArguments, Mean},
    {"avg", 1, kMaxArguments, Mean},
    {"gcd", 1, kMaxArguments, [](Arguments x) { return Common(x, false); }},
    {"lcm", 1, kMaxArguments, [](Arguments x) { return Common(x, true); }},
    {"factorial", 1, 1, [](Arguments x) { return Arrangements(x[0], x[0], false); }},
    {"perm", 2, 2, [](Arguments x) { return Arrangements(x[0], x[1], false); }},
    {"comb", 2, 2, [](Arguments x) { return Arrangements(x[0], x[1], true); }},
};

}  // namespace

Result Power(const Number& base, const Number& exponent) {
  const Rational times = exponent.Trusted();
  if (base.value == 0) return times < 0 ? Divide({1}, base) : Number{times == 0 ? 1 : 0};
  if (base.value < 0) {
    if (denominator(times) % 2 == 0 || (!exponent.exact && IsNoise(1, times))) {
      return Fail("That power or root of a negative number is not a real number.");
    }
    ABSL_ASSIGN_OR_RETURN(const Number size, Power(*Negate(base), exponent));
    return numerator(times) % 2 == 0 ? size : Negate(size);
  }
  if (base.exact && exponent.exact) {
    if (const auto power = ExactPower(base.value, times)) return Number::Make(*power, true);
  }
  return RealPower(base.value, exponent.value);
}

std::span<const Function> ExactFunctions() { return kExactFunctions; }

}  // namespace tollbox::executor::tools::math
