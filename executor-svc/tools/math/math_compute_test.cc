#include "executor-svc/tools/testing/calls.h"

namespace tollbox::executor::tools {
namespace {

using Cases = std::initializer_list<std::pair<std::string, std::string>>;

std::string Compute(std::string_view expression, const json::Object& variables = {}) {
  return Answer("math_compute", {{"expression", expression}, {"variables", variables}});
}

TEST(MathCompute, IsExactWhereItCanBe) {
  for (const auto& [expression, value] : Cases{
           {"0.1+0.2", "0.3"},
           {"2^100", "1267650600228229401496703205376"},
           {"1/3*3", "1"},
           {"2^-10", "0.0009765625"},
           {"010 + .5 + 1e3 + 2.", "1012.5"},
           {"-2^2", "-4"},
           {"2^3^2", "512"},
           {"2**3 × 2 ÷ 4 − 1", "3"},
           {"10-2-3", "5"},
           {"-7 % 3", "2"},
           {"5.5 % 2", "1.5"},
           {"25!", "15511210043330985984000000"},
           {"sqrt(10^80)", "1" + Repeat("0", 40)},
           {"(-8)^(1/3) + cbrt(0.027)", "-1.7"},
           {"0^0 + (-1)^(10^100)", "2"},
           {"round(2.675, 2) + round(-2.5) + round(1250, -2)", "1299.68"},
           {"floor(-1.5) * 100 + ceil(-1.5) * 10 + trunc(-1.5)", "-211"},
           {"min(3, 1, 2) + Math.max(1, 5) + ABS(-2) + mean(1, 2) + sum(1, 2) + sign(-9)", "11.5"},
           {"gcd(12, -18) + lcm(4, 6) + comb(52, 5) + perm(5, 2) + hypot(3, 4)", "2599003"},
       }) {
    EXPECT_EQ(Compute(expression), value) << expression;
  }
}

TEST(MathCompute, ShowsThirtyTrueDigitsOtherwise) {
  for (const auto& [expression, value] : Cases{
           {"-2/3", "-0.666666666666666666666666666667"},
           {"sqrt(2)", "1.41421356237309504880168872421"},
           {"4*atan(1)", "3.14159265358979323846264338328"},
           {"exp(100)", "2.68811714181613544841262555158e+43"},
           {"ln(10)", "2.30258509299404568401799145468"},
           {"(1 + 1e-200)^1e200", "2.71828182845904523536028747135"},
           {"sin(pi) + cos(pi/2) + (sqrt(2)^2 - 2)", "0"},
           {"sin(1e-100)", "1e-100"},
           {"floor(ln(e^3)) + log(8, 2) + log10(1000) + log2(1024)", "19"},
           {"degrees(asin(1)) + degrees(acos(-1)) + degrees(atan2(1, -1))", "405"},
           {"tan(radians(45)) + tanh(1e9) + (cosh(2)^2 - sinh(2)^2)", "3"},
       }) {
    EXPECT_EQ(Compute(expression), value) << expression;
  }
}

TEST(MathCompute, TakesVariablesAsTheyAreWritten) {
  EXPECT_EQ(Compute("e * größe", {{"e", json::Number{"0.1"}}, {"größe", "-3"}}), "-0.3");
  EXPECT_THAT(Compute("x", {{"x", "1+1"}}), Failed("not a decimal number"));
}

TEST(MathCompute, SaysWhyItCannot) {
  for (const auto& [expression, reason] : Cases{
           {"9^9^9^9", "too large"},
           {"1e99999999999", "too large"},
           {"0.5^1e9", "too small"},
           {"1000000!", "over 5000"},
           {"perm(1e9000, 5000)", "too large"},
           {"sin(1e9000)", "angle"},
           {"1/0", "Division by zero"},
           {"0^-1", "Division by zero"},
           {"tan(pi/2)", "no value"},
           {"sqrt(-1)", "not a real number"},
           {"ln(0)", "above 0"},
           {"exp(1000) % 7", "approximate"},
           {"2.5!", "whole numbers"},
           {"sqr(4)", "Did you mean sqrt?"},
           {"sqrt(1, 2)", "takes 1 argument, not 2"},
           {"x", "variables"},
           {"π + * 2", "column 5"},
           {"2x", "expected an operator"},
           {"1,000", "column 2"},
           {"(1", "found the end"},
           {Repeat("(", 5000), "nests"},
           {Repeat("2^", 5000), "nests"},
           {Repeat("1+", 20000), "bytes"},
       }) {
    EXPECT_THAT(Compute(expression), Failed(reason)) << expression.substr(0, 40);
  }
}

struct Tree {
  std::string text;
  int64_t value;
  // 0 for a sum, 1 for a product, 2 for what never needs parentheses.
  int binding;
};

// Has only the parentheses that it needs. At this depth, no value overflows.
Tree RandomTree(std::mt19937& random, int depth = 4) {
  if (depth == 0 || random() % 5 == 0) {
    const int64_t number = static_cast<int64_t>(random() % 19) - 9;
    return {absl::StrCat(number), number, 2};
  }
  const auto at_least = [](const Tree& tree, int binding) {
    return tree.binding < binding ? "(" + tree.text + ")" : tree.text;
  };
  const Tree a = RandomTree(random, depth - 1), b = RandomTree(random, depth - 1);
  switch (random() % 4) {
    case 0:
      return {a.text + " + " + at_least(b, 1), a.value + b.value, 0};
    case 1:
      return {a.text + "-" + at_least(b, 1), a.value - b.value, 0};
    case 2:
      return {at_least(a, 1) + "*" + at_least(b, 2), a.value * b.value, 1};
    default:
      return {"max(" + a.text + "," + b.text + ")", std::max(a.value, b.value), 2};
  }
}

TEST(MathCompute, AgreesWithTheTreeThatWasPrinted) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const Tree tree = RandomTree(random);
    ASSERT_EQ(Compute(tree.text), absl::StrCat(tree.value)) << tree.text;
  }
}

TEST(MathCompute, GivesANumberThatReadsBackOrAReason) {
  constexpr std::string_view kOperands[] = {"0",       "1",      "-1", "0.5",   "7", "pi", "1e40",
                                            "1e-9000", "9e9000", "-e", "(1/3)", "(", "é"};
  const std::vector<std::string_view> functions = absl::StrSplit(
      "sqrt exp ln sin tan asin acos atan sinh tanh floor round factorial gcd degrees", ' ');
  std::mt19937 random(2);
  for (int round = 0; round < 500; ++round) {
    const std::string expression =
        absl::StrCat(functions[random() % functions.size()], "(", Jumble(random, kOperands, 1), "1",
                     std::string(1, "+-*/%^,!"[random() % 8]), Jumble(random, kOperands, 2), ")");
    const std::string answer = Compute(expression);
    if (answer.starts_with("failed: ") || answer.size() > 10'000) continue;
    ASSERT_EQ(Compute("x - " + answer, {{"x", answer}}), "0") << expression;
  }
}

}  // namespace
}  // namespace tollbox::executor::tools
