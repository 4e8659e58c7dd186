#include "executor-svc/tools/testing/calls.h"
#include "operations/catalog/catalog.h"

namespace tollbox::executor::tools {
namespace {

std::string Apply(std::string_view operation, std::string_view input, json::Object options = {}) {
  options.emplace_back("operation", operation);
  options.emplace_back("input", input);
  return Answer("string_transform", options);
}

TEST(StringTransform, FollowsUnicode) {
  const std::array<std::string_view, 3> cases[] = {
      {"upper", "straße é", "STRASSE É"},
      {"lower", "ΟΔΟΣ", "οδος"},
      {"title", "élan o'neil ǆ", "Élan O'neil ǅ"},
      {"trim", "\uFEFF\u00a0 a b\u3000\r\n", "a b"},
      {"trim_start", " a ", "a "},
      {"trim_end", " a ", " a"},
      {"reverse", "e\u0301🇫🇷👩‍👧x", "x👩‍👧🇫🇷e\u0301"},
      {"length", "e\u0301🇫🇷", "2"},
      {"split", " a\u2003b\n", R"(["a","b"])"},
      {"lines", "a\r\n\nb\n", R"(["a","","b"])"},
      {"normalize", "e\u0301", "\u00e9"},
      {"slug", " Crème brûlée, s’il vous plaît! ", "creme-brulee-sil-vous-plait"},
      {"slug", "Привет 北京 Straße", "privet-bei-jing-strasse"},
      {"snake_case", "parseHTTPReply v2", "parse_http_reply_v2"},
      {"kebab_case", "Größe_inCm", "größe-in-cm"},
      {"camel_case", "USER first-name", "userFirstName"},
      {"pascal_case", "user id", "UserId"},
      {"base64_encode", "é?>>", "w6k/Pj4="},
      {"base64url_encode", "é?>>", "w6k_Pj4"},
      {"base64_decode", "w6k_\r\nPj4", "é?>>"},
      {"hex_decode", "0xC3 A9", "é"},
      {"url_encode", "a b/é+~", "a%20b%2F%C3%A9%2B~"},
      {"html_escape", "<a b='&\">", "&lt;a b=&#39;&amp;&quot;&gt;"},
  };
  for (const auto& [operation, input, output] : cases) EXPECT_EQ(Apply(operation, input), output);
}

TEST(StringTransform, TakesOptions) {
  EXPECT_EQ(Apply("upper", "i", {{"locale", "tr-TR"}}), "İ");
  EXPECT_EQ(Apply("replace", "a.b.c", {{"search", "."}, {"replacement", "$1"}}), "a$1b$1c");
  EXPECT_EQ(Apply("split", "a,,b", {{"separator", ","}}), R"(["a","","b"])");
  EXPECT_EQ(Apply("split", "🇫🇷x", {{"separator", ""}}), R"(["🇫🇷","x"])");
  EXPECT_EQ(Apply("slice", "a🇫🇷bc", {{"start", 1}, {"end", -1}}), "🇫🇷b");
  EXPECT_EQ(Apply("slice", "abc", {{"start", INT64_MAX}, {"end", INT64_MIN}}), "");
  EXPECT_EQ(Apply("normalize", "ﬁ", {{"form", "NFKC"}}), "fi");
}

TEST(StringTransform, SaysWhyItCannot) {
  EXPECT_THAT(Apply("shout", ""), Refused("operation must be one of"));
  EXPECT_THAT(Apply("replace", "a"), Refused("search is required"));
  EXPECT_THAT(Apply("base64_decode", "a!"), Failed("not valid base64"));
  EXPECT_THAT(Apply("hex_decode", "ff"), Failed("not UTF-8"));
  EXPECT_THAT(Apply("url_decode", "100%"), Failed("two hex digits"));
}

TEST(StringTransform, StaysSmall) {
  const std::string many = Repeat("a", 500'000);
  EXPECT_THAT(Apply("replace", many, {{"search", "a"}, {"replacement", many}}), Failed("4 MiB"));
  EXPECT_THAT(Apply("html_escape", Repeat("\"", 800'000)), Failed("4 MiB"));
  EXPECT_THAT(Apply("split", many, {{"separator", "a"}}), Failed("parts"));
  EXPECT_THAT(Apply("normalize", Repeat("\u0301\u0323", 200'000)), Failed("combining marks"));
  EXPECT_THAT(Apply("slug", many), Failed("at most 4096"));
}

TEST(StringTransform, EveryOperationTakesAnyTextAndEncodingsReadBack) {
  constexpr std::string_view kPieces[] = {"a", "B",  " ", "é",  "\u0301", "🇫",       "\u200d", "%",
                                          "+", "中", "ß", "\r", "\n",     {"\0", 1}, "1"};
  const json::Value schema = test::Must(operations::FindTool("string_transform"))->schema;
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    const std::string text = Jumble(random, kPieces, 12);
    for (const json::Value& name : *schema["properties"]["operation"]["enum"].AsArray()) {
      if (name.Text().ends_with("_decode")) continue;
      ASSERT_THAT(
          Apply(name.Text(), text, {{"search", "a"}, {"replacement", ""}}),
          testing::Not(testing::AnyOf(Failed(""), Refused(""), testing::HasSubstr("\uFFFD"))));
    }
    for (const std::string code : {"base64", "hex", "url"}) {
      ASSERT_EQ(Apply(code + "_decode", Apply(code + "_encode", text)), text);
    }
  }
}

}  // namespace
}  // namespace tollbox::executor::tools
