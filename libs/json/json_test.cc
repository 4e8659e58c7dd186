#include "libs/json/json.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <bit>
#include <random>

#include "common/files/files.h"
#include "common/testing/support.h"
#include "libs/json/locate.h"

namespace tollbox::json {
namespace {

using test::FailsWith;
using test::Must;

auto Refused(const char* words) { return FailsWith(absl::StatusCode::kInvalidArgument, words); }
std::string Canonicalize(std::string_view text) { return Canonical(Must(Parse(text))); }

TEST(Parse, AgreesWithJsonTestSuite) {
  REQUIRE_TEST_SET(folder, "json-test-suite");
  int judged = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder / "test_parsing")) {
    const std::string name = file.path().filename();
    const bool accepted = Parse(Must(files::Read(file))).ok();
    if (name.starts_with("i_")) continue;
    EXPECT_EQ(accepted, name.starts_with("y_") && !name.contains("duplicated_key")) << name;
    ++judged;
  }
  EXPECT_EQ(judged, 95 + 188);
}

TEST(Parse, NamesThePlaceAndTheCause) {
  EXPECT_THAT(Parse("{\r\n \"é\": [1,]\r\n}"), Refused("line 2, column 10: a comma"));
  EXPECT_THAT(Parse(""), Refused("line 1, column 1: the text is empty"));
  EXPECT_THAT(Parse("{\"a\":"), Refused("ends before"));
  EXPECT_THAT(Parse("{} x"), Refused("column 4: after the value"));
  EXPECT_THAT(Parse("{'a':1}"), Refused("double quotes"));
  EXPECT_THAT(Parse("{// note\n}"), Refused("no comments"));
  EXPECT_THAT(Parse("\"a\nb\""), Refused("line break"));
  EXPECT_THAT(Parse("\"caf\xE9 noir\""), Refused("not valid UTF-8"));
  EXPECT_THAT(Parse("\xFF\xFE{"), Refused("UTF-16"));
  EXPECT_THAT(Parse(R"("\udc00")"), Refused("surrogate"));
  EXPECT_FALSE(Parse(R"("\ud800 and more")").ok());
  EXPECT_THAT(Parse(R"({"a":1,"\u0061":2})"), Refused("duplicate key"));
}

TEST(Parse, SkipsAByteOrderMark) { EXPECT_EQ(Write(Must(Parse("\xEF\xBB\xBF[1]\r\n"))), "[1]"); }

TEST(Parse, BoundsDepth) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_OK(Parse(nested(kMaxDepth)));
  EXPECT_THAT(Parse(nested(kMaxDepth + 1)), Refused("deeper than 64"));
  EXPECT_OK(Parse(nested(kMaxDepth + 1), kMaxDepth + 1));
}

TEST(Parse, FindsADuplicateAmongVeryManyKeys) {
  std::string text = "{";
  for (int key = 0; text.size() < 2 << 20; ++key) absl::StrAppend(&text, "\"", key, "\":0,");
  EXPECT_EQ(Canonicalize(text + "\"last\":0}").size(), text.size() + 9);
  for (const char* key : {"0", "15", "16", "17", "99999"}) {
    EXPECT_THAT(Parse(absl::StrCat(text, "\"", key, "\":0}")), Refused("duplicate key")) << key;
  }
}

TEST(Parse, TakesHugeLiteralsAndRefusesThoseBeyondADouble) {
  const std::string nines(1 << 20, '9');
  const std::string zeros(1 << 20, '0');
  EXPECT_TRUE(Canonicalize(nines) == nines);
  EXPECT_EQ(Canonicalize("0." + nines), "1");
  EXPECT_EQ(Canonicalize("0e" + nines), "0");
  EXPECT_EQ(Canonicalize("1e" + zeros + "2"), "100");
  EXPECT_EQ(Canonicalize(absl::StrCat("1", zeros, "e-", zeros.size())), "1");
  for (const std::string& text :
       {"1e" + nines, "1e-" + nines, nines + ".0", std::string("2e308")}) {
    EXPECT_THAT(Parse(text), Refused("beyond the range"));
  }
}

TEST(Value, AsIntegerIsExact) {
  const auto integer = [](const char* literal) { return Value(Number{literal}).AsInteger(); };
  for (const char* thousand : {"1000", "1000.0", "1e3", "1E+3", "0.001e6", "100000e-2"}) {
    EXPECT_EQ(integer(thousand), 1000) << thousand;
  }
  EXPECT_EQ(integer("-0.0e99999999999"), 0);
  EXPECT_EQ(integer("9007199254740993.0"), 9007199254740993);
  EXPECT_EQ(integer("-9223372036854775808"), INT64_MIN);
  for (const char* other : {"9223372036854775808", "1.5", "1e-1", "1e19", "1e99999999999",
                            "1e-99999999999", "1.0000000000000000000001"}) {
    EXPECT_EQ(integer(other), std::nullopt) << other;
  }
  EXPECT_EQ(Value("1").AsInteger(), std::nullopt);
}

TEST(Value, ReadsAndEditsMembers) {
  Value value;
  value.Set("b", Object{{"c", true}});
  value.Set("a", 1);
  value.Set("a", "x");
  EXPECT_EQ(Write(value), R"({"b":{"c":true},"a":"x"})");
  EXPECT_TRUE(value["a"]["deeper"].IsNull());
  EXPECT_EQ(value["b"]["c"].TypeName(), "a boolean");
  value = value["b"];
  EXPECT_EQ(value["c"].AsBool(), true);
  value.Erase("c");
  EXPECT_EQ(Write(value), "{}");
}

TEST(Write, KeepsLiteralsAndRepairsText) {
  EXPECT_EQ(Write(Must(Parse("[ 1.0, 1E3, -0 ]"))), "[1.0,1E3,-0]");
  EXPECT_EQ(Write(std::string("hi\xE2\0\x1F\n", 6)), "\"hi\uFFFD\\u0000\\u001f\\n\"");
  EXPECT_EQ(WritePretty(Must(Parse(R"({"a":[1,{}],"b":[]})"))),
            "{\n  \"a\": [\n    1,\n    {}\n  ],\n  \"b\": []\n}");
}

TEST(Canonical, KeepsTheDigitsOfIntegerLiteralsAlone) {
  EXPECT_EQ(Canonicalize("[9007199254740993,1267650600228229401496703205376,-0]"),
            "[9007199254740993,1267650600228229401496703205376,0]");
  EXPECT_EQ(Canonicalize("[9007199254740993.0,1e20,1e21,-0.0,1e-6,1e-7]"),
            "[9007199254740992,100000000000000000000,1e+21,0,0.000001,1e-7]");
}

TEST(Canonical, AgreesWithRfc8785Vectors) {
  REQUIRE_TEST_SET(folder, "rfc8785");
  int checked = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder / "input")) {
    EXPECT_EQ(Canonicalize(Must(files::Read(file))),
              Must(files::Read(folder / "output" / file.path().filename())));
    ++checked;
  }
  const std::string numbers = Must(files::Read(folder / "es6-numbers-10k.txt"));
  for (const std::string_view line : absl::StrSplit(numbers, '\n', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> fields = absl::StrSplit(line, ',');
    const auto number = std::bit_cast<double>(std::stoull(fields.first, nullptr, 16));
    EXPECT_EQ(Canonicalize(absl::StrFormat("%.17e", number)), fields.second);
    EXPECT_EQ(Canonicalize(fields.second), fields.second);
    ++checked;
  }
  EXPECT_EQ(checked, 6 + 10000);
}

std::string RandomText(std::mt19937_64& random) {
  const std::string pieces[] = {"a", "\"", "\\", "\n", {'\0'}, "\x7F", "é", "\uFB33", "😂"};
  std::string text;
  for (uint64_t left = random() % 5; left > 0; --left) text += pieces[random() % std::size(pieces)];
  return text;
}

Value RandomValue(std::mt19937_64& random, int depth) {
  switch (random() % (depth > 0 ? 8 : 5)) {
    case 0:
      return nullptr;
    case 1:
      return random() % 2 == 0;
    case 2:
      return static_cast<int64_t>(random()) >> (random() % 64);
    case 3:
      return Number{absl::StrCat(random() % 100, ".", random(), "e", int(random() % 60) - 30)};
    case 4:
      return RandomText(random);
    case 5: {
      Array array(random() % 5);
      for (Value& item : array) item = RandomValue(random, depth - 1);
      return array;
    }
    default: {
      Value object = Object();
      for (uint64_t left = random() % 6; left > 0; --left) {
        const std::string name = RandomText(random);
        object.Set(name, RandomValue(random, depth - 1));
      }
      return object;
    }
  }
}

TEST(Json, RandomValuesSurviveEveryFormAndDamageIsHandled) {
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const Value value = RandomValue(random, 4);
    std::string text = Write(value);
    ASSERT_TRUE(Must(Parse(text)) == value);
    ASSERT_TRUE(Must(Parse(WritePretty(value))) == value);
    ASSERT_EQ(Canonicalize(Canonical(value)), Canonical(value));

    text[random() % text.size()] = static_cast<char>(random());
    if (const absl::StatusOr<Value> damaged = Parse(text); damaged.ok()) {
      ASSERT_TRUE(Must(Parse(Write(*damaged))) == *damaged);
    } else {
      ASSERT_THAT(damaged, Refused(", column "));
    }
  }
}

TEST(LineOf, FindsWhatFollowsAnyValue) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    const std::string before = WritePretty(RandomValue(random, 3));
    const std::string text = absl::StrCat("\xEF\xBB\xBF{\"a\":", before, ",\r\n\"b\":\n[0,\n1]}");
    const Value root = Must(Parse(text));
    const auto line = 2 + std::ranges::count(before, '\n');
    ASSERT_EQ(LineOf(text, root, root["b"]), line) << text;
    ASSERT_EQ(LineOf(text, root, root["b"].AsArray()->back()), line + 2) << text;
    ASSERT_EQ(LineOf(text, root, root["absent"]), 0);
  }
}

TEST(Value, CopiesShareWhatNeitherHasChanged) {
  const Value original = Object{{"rows", Array{1, 2}}, {"secret", "a"}};
  Value copy = original;
  copy.Set("secret", "b");
  copy.Set("self", copy);
  EXPECT_EQ(copy["rows"].AsArray(), original["rows"].AsArray());
  EXPECT_EQ(Write(original), R"({"rows":[1,2],"secret":"a"})");
  EXPECT_EQ(Write(copy), R"({"rows":[1,2],"secret":"b","self":{"rows":[1,2],"secret":"b"}})");
}

}  // namespace
}  // namespace tollbox::json
