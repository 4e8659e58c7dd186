#include "executor-svc/tools/math/expression.h"

#include <absl/status/status_macros.h>
#include <re2/re2.h>

#include <algorithm>

#include "executor-svc/tools/pure.h"
#include "executor-svc/tools/strings/unicode.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools::math {
namespace {

constexpr size_t kMaxBytes = 32 << 10;
constexpr int kMaxDepth = 100;
const LazyRE2 kLiteral = {R"(((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?))"};
const LazyRE2 kName = {R"(((?:[Mm]ath\.)?[\pL_][\pL\d_]*))"};

// Longer spellings come first.
constexpr std::pair<std::string_view, std::string_view> kSpellings[] = {
    {"**", "^"}, {"×", "*"}, {"·", "*"}, {"÷", "/"}, {"−", "-"}, {"+", "+"}, {"-", "-"}, {"*", "*"},
    {"/", "/"},  {"%", "%"}, {"^", "^"}, {"!", "!"}, {"(", "("}, {")", ")"}, {",", ","},
};

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  absl::StatusOr<std::vector<Step>> Run() && {
    ABSL_RETURN_IF_ERROR(Sum());
    if (!Rest().empty()) return Expected("an operator, such as *");
    return std::move(steps_);
  }

 private:
  std::string_view& Rest() { return rest_ = unicode::TrimStart(rest_); }

  // Consumes the next sign if it is one of `wanted`. Empty if not.
  std::string_view Accept(std::string_view wanted) {
    for (const auto& [spelling, sign] : kSpellings) {
      if (!Rest().starts_with(spelling)) continue;
      if (!wanted.contains(sign)) break;
      rest_.remove_prefix(spelling.size());
      return sign;
    }
    return {};
  }

  absl::Status Expected(std::string_view wanted) {
    const std::string_view before = text_.substr(0, text_.size() - Rest().size());
    const auto column =
        1 + std::ranges::count_if(before, [](char c) { return (c & 0xC0) != 0x80; });
    const std::string found = text::Quote(text::DropCutCharacter(rest_.substr(0, 12)));
    return Fail("At column ", column, ": expected ", wanted, ", but found ",
                rest_.empty() ? "the end" : found, ".");
  }

  void Call(std::string_view name, size_t arguments) {
    steps_.push_back({Step::Kind::kCall, name, arguments});
  }

  absl::Status Chain(std::string_view signs, absl::Status (Parser::*operand)()) {
    ABSL_RETURN_IF_ERROR((this->*operand)());
    for (std::string_view sign = Accept(signs); !sign.empty(); sign = Accept(signs)) {
      ABSL_RETURN_IF_ERROR((this->*operand)());
      Call(sign, 2);
    }
    return absl::OkStatus();
  }

  absl::Status Sum() { return Chain("+-", &Parser::Product); }
  absl::Status Product() { return Chain("*/%", &Parser::Signed); }

  // All recursion passes through here.
  absl::Status Signed() {
    if (++depth_ > kMaxDepth) return Fail("The expression nests over ", kMaxDepth, " deep.");
    const std::string_view sign = Accept("+-");
    ABSL_RETURN_IF_ERROR(sign.empty() ? Power() : Signed());
    if (sign == "-") Call("neg", 1);
    --depth_;
    return absl::OkStatus();
  }

  absl::Status Power() {
    ABSL_RETURN_IF_ERROR(Operand());
    if (!Accept("!").empty()) Call("factorial", 1);
    if (Accept("^").empty()) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(Signed());
    Call("^", 2);
    return absl::OkStatus();
  }

  absl::Status Operand() {
    std::string_view word;
    if (RE2::Consume(&Rest(), *kLiteral, &word)) {
      steps_.push_back({Step::Kind::kLiteral, word});
      return absl::OkStatus();
    }
    if (RE2::Consume(&rest_, *kName, &word)) {
      // Math.sqrt is sqrt.
      word.remove_prefix(word.find('.') + 1);
      if (!Accept("(").empty()) return Arguments(word);
      steps_.push_back({Step::Kind::kName, word});
      return absl::OkStatus();
    }
    if (Accept("(").empty()) return Expected("a number, a name or \"(\"");
    ABSL_RETURN_IF_ERROR(Sum());
    return Close();
  }

  absl::Status Arguments(std::string_view function) {
    size_t count = 0;
    do {
      ABSL_RETURN_IF_ERROR(Sum());
      ++count;
    } while (!Accept(",").empty());
    Call(function, count);
    return Close();
  }

  absl::Status Close() {
    return Accept(")").empty() ? Expected("an operator or \")\"") : absl::OkStatus();
  }

  const std::string_view text_;
  std::string_view rest_;
  std::vector<Step> steps_;
  int depth_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Step>> ParseExpression(std::string_view text) {
  if (text.size() > kMaxBytes) return Fail("The expression may have ", kMaxBytes, " bytes.");
  return Parser(text).Run();
}

}  // namespace tollbox::executor::tools::math
