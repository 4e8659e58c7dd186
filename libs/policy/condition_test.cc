#include "libs/policy/condition.h"

#include <absl/strings/str_cat.h>

#include <random>

#include "common/testing/support.h"
#include "libs/json/json.h"

namespace tollbox::policy {
namespace {

using enum Match;
using test::FailsWith;
using test::Must;

absl::StatusOr<Condition> Make(std::string_view op, std::string_view operand) {
  return Condition::Make(Must(Path::Parse("a")), *ParseOperator(op), Must(json::Parse(operand)));
}

Match Try(std::string_view value, std::string_view op, std::string_view operand) {
  return Must(Make(op, operand)).Test(json::Object{{"a", Must(json::Parse(value))}});
}

TEST(Condition, EachOperatorMeansWhatItSays) {
  const std::tuple<const char*, const char*, const char*, Match> cases[] = {
      {"1", "eq", "1.0", kYes},
      {"-0", "eq", "0e5", kYes},
      {"9007199254740993", "eq", "9007199254740992", kNo},
      {R"("1")", "eq", "1", kWrongType},
      {R"({"x": 1, "y": [2]})", "eq", R"({"y": [2.0], "x": 1})", kYes},
      {"true", "neq", "false", kYes},
      {R"("true")", "neq", "true", kWrongType},
      {R"("b")", "in", R"(["a", "b"])", kYes},
      {R"("c")", "in", R"(["a", 1])", kNo},
      {R"(["a"])", "not_in", R"(["a"])", kWrongType},
      {"3", "not_in", "[]", kYes},
      {"0.3", "lt", "0.30000000000000001", kYes},
      {"-2", "lt", "-10", kNo},
      {"1e3", "lte", "1000", kYes},
      {"1000", "gt", "1000", kNo},
      {R"("2027-01-02")", "gte", R"("2027-01-01")", kYes},
      {R"("5")", "gte", "1", kWrongType},
      {R"("ls\nrm -rf /")", "regex", R"("\\brm\\s")", kYes},
      {R"("ls\nrm")", "regex", R"("^ls$")", kNo},
      {"7", "regex", R"("7")", kWrongType},
      {R"("abc")", "contains", R"("b")", kYes},
      {R"(["ab", 2])", "contains", R"("a")", kNo},
      {R"(["ab", 2])", "contains", "2.0", kYes},
      {"12", "contains", "1", kWrongType},
      {"false", "exists", "true", kYes},
      {"null", "exists", "false", kYes},
      {"null", "exists", "null", kNo},
      {"null", "neq", "1", kNo},
      {"null", "not_in", "[1]", kNo},
  };
  for (const auto& [value, op, operand, match] : cases) {
    EXPECT_EQ(Try(value, op, operand), match) << value << " " << op << " " << operand;
  }
}

TEST(Condition, AnOperandThatCannotWorkIsRefused) {
  const std::array<const char*, 3> cases[] = {
      {"in", "1", "must be a list"},           {"lt", "true", "a number or a string"},
      {"regex", R"x("(?=a)")x", "RE2"},        {"eq", "null", "exists"},
      {"exists", R"("yes")", "true or false"},
  };
  for (const auto& [op, operand, message] : cases) {
    EXPECT_THAT(Make(op, operand), FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
}

TEST(Condition, NumbersAreOrderedByValueHoweverTheyAreWritten) {
  std::mt19937 random(1);
  const auto spell = [&](int thousandths) {
    const int zeros = thousandths == 0 ? 0 : static_cast<int>(random() % 4);
    return json::Number{absl::StrCat(thousandths, std::string(zeros, '0'), "e", -3 - zeros)};
  };
  for (int round = 0; round < 5000; ++round) {
    const int left = static_cast<int>(random() % 401) - 200;
    const int right = static_cast<int>(random() % 401) - 200;
    ASSERT_TRUE(Compare(spell(left), spell(right)) == (left <=> right)) << left << " " << right;
  }
}

TEST(Path, ItGoesThroughObjectsAndLists) {
  const json::Value root = Must(json::Parse(R"({"a": [{"b": 1}], "0": 2})"));
  EXPECT_EQ(Must(Path::Parse("a.0.b")).Find(root).AsInteger(), 1);
  EXPECT_EQ(Must(Path::Parse("0")).Find(root).AsInteger(), 2);
  EXPECT_EQ(&Must(Path::Parse("")).Find(root), &root);
  for (const char* absent : {"a.1", "a.+0", "a.b", "0.b", "a.99999999999999999999"}) {
    EXPECT_TRUE(Must(Path::Parse(absent)).Find(root).IsNull()) << absent;
  }
  for (const char* wrong : {"a.", ".a", "a[0]"}) EXPECT_FALSE(Path::Parse(wrong).ok()) << wrong;
}

}  // namespace
}  // namespace tollbox::policy
