#include <absl/status/status_macros.h>
#include <absl/status/statusor.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <boost/math/constants/constants.hpp>
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <numbers>
#include <span>
#include <string_view>

#include "executor-svc/tools/math/expression.h"
#include "executor-svc/tools/math/number.h"
#include "executor-svc/tools/pure.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools {
namespace math {
namespace {

using Arguments = std::span<const Number>;
using Result = absl::StatusOr<Number>;

struct Function {
  std::string_view name;
  // A constant has no arguments.
  size_t least_arguments;
  size_t most_arguments;
  Result (*apply)(Arguments);
};

using Real = mp::number<mp::cpp_bin_float<kCarriedDigits>, mp::et_off>;

constexpr double kMaxLogarithm = kMaxDigits * std::numbers::ln10;
// Whole turns come off an angle, and take their digits with them.
constexpr double kMaxAngle = 1e30;

Real ToReal(const Rational& value) { return Real(numerator(value)) / Real(denominator(value)); }
Real Pi() { return boost::math::constants::pi<Real>(); }

Result FromReal(const Real& real) {
  if (!isfinite(real)) return OutOfRange();
  return Number::Make(static_cast<Rational>(real), false);
}

Result Exp(const Real& x) {
  if (abs(x) > kMaxLogarithm) return OutOfRange();
  return FromReal(exp(x));
}

// Near 1, all that matters is in digits that a Real may not hold. There, ln(1 + d) is d.
Real NaturalLog(const Rational& x) {
  const Rational excess = x - 1;
  return abs(excess) < PowerOfTen(-kCarriedDigits / 2) ? ToReal(excess) : log(ToReal(x));
}

Result Log(const Number& x) {
  if (x.value <= 0) return Fail("A logarithm needs a number above 0.");
  return FromReal(x.Trusted() == 1 ? Real(0) : NaturalLog(x.value));
}

Result Ratio(const Result& above, const Result& below, std::string_view undefined) {
  ABSL_RETURN_IF_ERROR(above.status());
  ABSL_RETURN_IF_ERROR(below.status());
  if (below->value == 0) return Fail(undefined);
  return Number::Make(above->value / below->value, false);
}

Result LogTo(const Number& x, const Number& base) {
  return Ratio(Log(x), Log(base), "A logarithm's base cannot be 1.");
}

// sin(pi) is 0, and not the error in our pi.
Result Wave(const Number& angle, bool cosine) {
  const Real x = ToReal(angle.value);
  if (abs(x) > kMaxAngle) return Fail("An angle must be within 1e30 of 0.");
  ABSL_ASSIGN_OR_RETURN(const Number y, FromReal(cosine ? cos(x) : sin(x)));
  return !angle.exact && IsNoise(y.value, angle.value) ? Number{0, false} : y;
}

Result Tangent(Arguments x) {
  return Ratio(Wave(x[0], false), Wave(x[0], true), "tan has no value at that angle.");
}

Result InverseWave(const Number& y, bool cosine) {
  const Rational trusted = y.Trusted();
  if (abs(trusted) > 1) return Fail("asin and acos need a number from -1 to 1.");
  const Real side = ToReal(trusted);
  const Real other = sqrt(ToReal(1 - trusted * trusted));
  return FromReal(cosine ? atan2(other, side) : atan2(side, other));
}

Result Hyperbolic(const Number& angle, bool cosine) {
  const Real x = ToReal(angle.value);
  if (abs(x) > kMaxLogarithm) return OutOfRange();
  return FromReal(cosine ? cosh(x) : sinh(x));
}

Result HyperbolicTangent(Arguments x) {
  if (abs(x[0].value) > 2 * kCarriedDigits) return FromReal(x[0].value.sign());
  return Ratio(Hyperbolic(x[0], false), Hyperbolic(x[0], true), "");
}

// Constants, logarithms and trigonometry.
constexpr Function kRealFunctions[] = {
    {"pi", 0, 0, [](Arguments) { return FromReal(Pi()); }},
    {"π", 0, 0, [](Arguments) { return FromReal(Pi()); }},
    {"tau", 0, 0, [](Arguments) { return FromReal(2 * Pi()); }},
    {"e", 0, 0, [](Arguments) { return Exp(1); }},
    {"exp", 1, 1, [](Arguments x) { return Exp(ToReal(x[0].value)); }},
    {"ln", 1, 1, [](Arguments x) { return Log(x[0]); }},
    {"log", 1, 2, [](Arguments x) { return x.size() == 1 ? Log(x[0]) : LogTo(x[0], x[1]); }},
    {"log10", 1, 1, [](Arguments x) { return LogTo(x[0], {10}); }},
    {"log2", 1, 1, [](Arguments x) { return LogTo(x[0], {2}); }},
    {"sin", 1, 1, [](Arguments x) { return Wave(x[0], false); }},
    {"cos", 1, 1, [](Arguments x) { return Wave(x[0], true); }},
    {"tan", 1, 1, Tangent},
    {"asin", 1, 1, [](Arguments x) { return InverseWave(x[0], false); }},
    {"acos", 1, 1, [](Arguments x) { return InverseWave(x[0], true); }},
    {"atan", 1, 1, [](Arguments x) { return FromReal(atan(ToReal(x[0].value))); }},
    {"atan2", 2, 2,
     [](Arguments x) { return FromReal(atan2(ToReal(x[0].value), ToReal(x[1].value))); }},
    {"sinh", 1, 1, [](Arguments x) { return Hyperbolic(x[0], false); }},
    {"cosh", 1, 1, [](Arguments x) { return Hyperbolic(x[0], true); }},
    {"tanh", 1, 1, HyperbolicTangent},
    {"degrees", 1, 1, [](Arguments x) { return FromReal(ToReal(x[0].value) * 180 / Pi()); }},
    {"radians", 1, 1, [](Arguments x) { return FromReal(ToReal(x[0].value) * Pi() / 180); }},
};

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

// Exact if the result is a fraction that fits.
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
  return Exp(NaturalLog(base.value) * ToReal(exponent.value));
}

Result Hypotenuse(Arguments x) {
  ABSL_ASSIGN_OR_RETURN(const Number sum, Of(x[0].value * x[0].value + x[1].value * x[1].value, x));
  return Power(sum, {Rational(1, 2)});
}

// The operators, and all else that takes exact numbers to exact numbers.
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

// In any case. An operator goes by its sign.
absl::StatusOr<const Function*> FindFunction(std::string_view name, bool constant) {
  std::vector<std::string> known;
  using Table = std::span<const Function>;
  for (const Table table : {Table(kExactFunctions), Table(kRealFunctions)}) {
    for (const Function& function : table) {
      if ((function.most_arguments == 0) != constant) continue;
      if (absl::EqualsIgnoreCase(function.name, name)) return &function;
      if (function.name.size() > 1) known.emplace_back(function.name);
    }
  }
  if (constant) return Fail(text::Quote(name), " has no value. Give it one in variables.");
  const std::optional<std::string> closest = text::Closest(name, known);
  return Fail("There is no function ", text::Quote(name), ".",
              closest ? absl::StrCat(" Did you mean ", *closest, "?") : "");
}

Result Evaluate(const Step& step, Arguments arguments, const json::Value& variables) {
  if (step.kind == Step::Kind::kLiteral) return Number::Parse(step.text);
  const bool is_name = step.kind == Step::Kind::kName;
  if (is_name && !variables[step.text].IsNull()) {
    const json::Value& given = variables[step.text];
    return Number::Parse(given.AsNumber() ? given.AsNumber()->literal : given.Text());
  }
  ABSL_ASSIGN_OR_RETURN(const Function* function, FindFunction(step.text, is_name));
  const size_t least = function->least_arguments, most = function->most_arguments;
  if (arguments.size() < least || arguments.size() > most) {
    return Fail(function->name, " takes ", least, least < most ? absl::StrCat(" to ", most) : "",
                most == 1 ? " argument" : " arguments", ", not ", arguments.size(), ".");
  }
  return function->apply(arguments);
}

}  // namespace
}  // namespace math

Output MathCompute(const json::Value& arguments) {
  CpuBudget budget;
  ABSL_ASSIGN_OR_RETURN(const std::vector<math::Step> steps,
                        math::ParseExpression(arguments["expression"].Text()));
  std::vector<math::Number> stack;
  for (const math::Step& step : steps) {
    ABSL_RETURN_IF_ERROR(budget.Check());
    const math::Arguments taken = std::span(stack).last(step.arguments);
    ABSL_ASSIGN_OR_RETURN(math::Number result, math::Evaluate(step, taken, arguments["variables"]));
    stack.resize(stack.size() - step.arguments);
    stack.push_back(std::move(result));
  }
  return stack.back().ToString();
}

}  // namespace tollbox::executor::tools
