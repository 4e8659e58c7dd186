#pragma once

#include <absl/status/statusor.h>

#include <compare>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libs/json/value.h"

namespace re2 {
class RE2;
}  // namespace re2

// Paths and operators over JSON. Nothing is coerced: "1" is not 1, though 1.0 is.
namespace tollbox::policy {

// Names joined by dots, such as "args.env.HOME". In a list, a name of digits is an index from 0.
class Path {
 public:
  // The empty path is the value itself. InvalidArgument's message starts "must ".
  static absl::StatusOr<Path> Parse(std::string_view text);

  // Null if there is nothing there.
  const json::Value& Find(const json::Value& root) const;

  const std::string& text() const { return text_; }
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::string text_;
  std::vector<std::string> names_;
};

enum class Operator { kEq, kNeq, kIn, kNotIn, kLt, kLte, kGt, kGte, kRegex, kContains, kExists };

// "eq", "neq", "in", "not_in" and so on, in the enum's order.
std::span<const std::string> OperatorNames();
std::optional<Operator> ParseOperator(std::string_view name);

// Equal in meaning: numbers by their exact value, and objects in any order.
bool Equal(const json::Value& left, const json::Value& right);
// Two numbers by their exact value, or two strings by code point. Any other pair is unordered.
std::partial_ordering Compare(const json::Value& left, const json::Value& right);

enum class Match {
  kYes,
  kNo,
  // The value's type makes the question meaningless, as in "abc" < 3 or "1" != 1.
  kWrongType,
};

// Cheap to copy, and safe to test from any thread.
//
//   eq, neq            any value
//   in, not_in         a list of values
//   lt, lte, gt, gte   a number; or a string, which suits ISO dates
//   regex              RE2 syntax, found anywhere in a string
//   contains           part of a string, or a member of a list
//   exists             true (or null, which means the same) or false
class Condition {
 public:
  // InvalidArgument: the operator cannot use `operand`. The message starts "must ".
  static absl::StatusOr<Condition> Make(Path path, Operator op, json::Value operand);

  // Null counts as absent, and what is absent fails every operator but `exists`, even `neq`.
  Match Test(const json::Value& root) const;

  // Such as `args.timeout_ms lte 5000`.
  std::string ToString() const;
  const Path& path() const { return path_; }
  Operator op() const { return op_; }
  const json::Value& operand() const { return operand_; }

 private:
  Path path_;
  Operator op_ = Operator::kExists;
  json::Value operand_;
  std::shared_ptr<const re2::RE2> pattern_;
};

}  // namespace tollbox::policy
