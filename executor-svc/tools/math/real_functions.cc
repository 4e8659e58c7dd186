#include <absl/status/status_macros.h>

#include <boost/math/constants/constants.hpp>
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <numbers>

#include "executor-svc/tools/math/functions.h"
#include "executor-svc/tools/pure.h"

namespace tollbox::executor::tools::math {
namespace {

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

}  // namespace

Result RealPower(const Rational& base, const Rational& exponent) {
  return Exp(NaturalLog(base) * ToReal(exponent));
}

std::span<const Function> RealFunctions() { return kRealFunctions; }

}  // namespace tollbox::executor::tools::math
