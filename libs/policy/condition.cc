#include "libs/policy/condition.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "libs/json/json.h"
#include "libs/json/number.h"
#include "libs/text/text.h"

namespace tollbox::policy {
namespace {

using enum Operator;
using json::Value;

Match If(bool holds) { return holds ? Match::kYes : Match::kNo; }

Match Not(Match match) { return match == Match::kWrongType ? match : If(match == Match::kNo); }

bool SameType(const Value& left, const Value& right) { return left.TypeName() == right.TypeName(); }

bool SameMembers(const json::Object& left, const json::Object& right) {
  if (left.size() != right.size()) return false;
  std::map<std::string_view, const Value*> by_name;
  for (const auto& [name, member] : right) by_name.emplace(name, &member);
  return std::ranges::all_of(left, [&](const auto& member) {
    const auto twin = by_name.find(member.first);
    return twin != by_name.end() && Equal(member.second, *twin->second);
  });
}

Match IsAmong(const Value& value, std::span<const Value> choices) {
  if (std::ranges::any_of(choices, std::bind_front(Equal, std::cref(value)))) return Match::kYes;
  const bool comparable =
      choices.empty() || std::ranges::any_of(choices, std::bind_front(SameType, std::cref(value)));
  return comparable ? Match::kNo : Match::kWrongType;
}

Match Contains(const Value& whole, const Value& part) {
  if (const json::Array* items = whole.AsArray()) {
    return If(IsAmong(part, *items) == Match::kYes);
  }
  if (!whole.AsString() || !part.AsString()) return Match::kWrongType;
  return If(whole.Text().contains(part.Text()));
}

Match IsInOrder(std::partial_ordering order, Operator op) {
  if (order == std::partial_ordering::unordered) return Match::kWrongType;
  if (std::is_eq(order)) return If(op == kLte || op == kGte);
  return If(std::is_lt(order) == (op == kLt || op == kLte));
}

// What the operand must be, if it is not.
std::optional<std::string_view> Wanted(Operator op, const Value& operand) {
  const auto unless = [](bool fits, std::string_view wanted) {
    return fits ? std::nullopt : std::optional(wanted);
  };
  if (op == kExists) return unless(operand.IsNull() || operand.AsBool(), "true or false");
  if (op == kIn || op == kNotIn) return unless(operand.AsArray(), "a list");
  if (op == kRegex) return unless(operand.AsString(), "a string");
  if (op == kEq || op == kNeq || op == kContains) {
    return unless(!operand.IsNull(), "a value (to test for null, use \"exists\")");
  }
  return unless(operand.AsNumber() || operand.AsString(), "a number or a string");
}

}  // namespace

absl::StatusOr<Path> Path::Parse(std::string_view text) {
  Path path;
  path.text_ = text;
  if (!text.empty()) path.names_ = absl::StrSplit(text, '.');
  if (std::ranges::contains(path.names_, "") || text.contains('[')) {
    return absl::InvalidArgumentError(absl::StrCat(
        "must be names joined by dots, such as \"files.0.path\", not ", text::Quote(text)));
  }
  return path;
}

const Value& Path::Find(const Value& root) const {
  const Value* value = &root;
  for (const std::string& name : names_) {
    const json::Array* items = value->AsArray();
    size_t index = 0;
    const bool is_item = items != nullptr && std::ranges::all_of(name, absl::ascii_isdigit) &&
                         absl::SimpleAtoi(name, &index) && index < items->size();
    value = is_item ? &(*items)[index] : &(*value)[name];
  }
  return *value;
}

std::span<const std::string> OperatorNames() {
  static const std::vector<std::string>& names = *new std::vector<std::string>{
      "eq", "neq", "in", "not_in", "lt", "lte", "gt", "gte", "regex", "contains", "exists"};
  return names;
}

std::optional<Operator> ParseOperator(std::string_view name) {
  const auto found = std::ranges::find(OperatorNames(), name);
  if (found == OperatorNames().end()) return std::nullopt;
  return static_cast<Operator>(found - OperatorNames().begin());
}

bool Equal(const Value& left, const Value& right) {
  if (!SameType(left, right)) return false;
  if (left.AsNumber()) return std::is_eq(Compare(left, right));
  if (left.AsArray()) return std::ranges::equal(*left.AsArray(), *right.AsArray(), Equal);
  if (left.AsObject()) return SameMembers(*left.AsObject(), *right.AsObject());
  return left == right;
}

std::partial_ordering Compare(const Value& left, const Value& right) {
  if (left.AsString() && right.AsString()) return left.Text() <=> right.Text();
  if (!left.AsNumber() || !right.AsNumber()) return std::partial_ordering::unordered;
  return json::CompareLiterals(left.AsNumber()->literal, right.AsNumber()->literal);
}

absl::StatusOr<Condition> Condition::Make(Path path, Operator op, Value operand) {
  if (const std::optional<std::string_view> wanted = Wanted(op, operand)) {
    return absl::InvalidArgumentError(absl::StrCat("must be ", *wanted, " for \"",
                                                   OperatorNames()[std::to_underlying(op)],
                                                   "\", not ", operand.TypeName()));
  }
  Condition condition;
  if (op == kRegex) {
    condition.pattern_ = std::make_shared<const RE2>(operand.Text(), RE2::Quiet);
    if (!condition.pattern_->ok()) {
      return absl::InvalidArgumentError(absl::StrCat("must be a regular expression in RE2 syntax: ",
                                                     text::Quote(condition.pattern_->error())));
    }
  }
  condition.path_ = std::move(path);
  condition.op_ = op;
  condition.operand_ = op == kExists && operand.IsNull() ? true : std::move(operand);
  return condition;
}

Match Condition::Test(const Value& root) const {
  const Value& value = path_.Find(root);
  if (op_ == kExists) return If(operand_.AsBool() != value.IsNull());
  if (value.IsNull()) return Match::kNo;
  switch (op_) {
    case kEq:
      return IsAmong(value, {&operand_, 1});
    case kNeq:
      return Not(IsAmong(value, {&operand_, 1}));
    case kIn:
      return IsAmong(value, *operand_.AsArray());
    case kNotIn:
      return Not(IsAmong(value, *operand_.AsArray()));
    case kRegex:
      return value.AsString() ? If(RE2::PartialMatch(value.Text(), *pattern_)) : Match::kWrongType;
    case kContains:
      return Contains(value, operand_);
    default:
      return IsInOrder(Compare(value, operand_), op_);
  }
}

std::string Condition::ToString() const {
  return absl::StrCat(path_.text(), " ", OperatorNames()[std::to_underlying(op_)], " ",
                      json::Write(operand_));
}

}  // namespace tollbox::policy
