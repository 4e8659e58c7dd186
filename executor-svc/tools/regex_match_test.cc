#include "executor-svc/tools/testing/calls.h"

namespace tollbox::executor::tools {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

std::string Search(std::string_view pattern, std::string_view input, std::string_view flags = "") {
  return Answer("regex_match", {{"pattern", pattern}, {"input", input}, {"flags", flags}});
}

TEST(RegexMatch, GivesEveryMatchWithItsPlaceInCharacters) {
  EXPECT_EQ(Search(R"((?<n>\d)(x)?)", "é1😀2x"),
            R"({"matched":true,"matches":[{"text":"1","index":1,"groups":["1",null],)"
            R"("named":{"n":"1"}},{"text":"2x","index":3,"groups":["2","x"],"named":{"n":"2"}}]})");
  EXPECT_EQ(Search("z", "a"), R"({"matched":false,"matches":[]})");
  EXPECT_EQ(Search("", "é"), R"({"matched":true,"matches":[{"text":"","index":0,"groups":[]},)"
                             R"({"text":"","index":1,"groups":[]}]})");
}

TEST(RegexMatch, TakesFlagsAndJavaScriptsEscapes) {
  EXPECT_THAT(Search(R"(^\u00e9.\u{1F600}$)", "x\nÉ\n😀", "gims"), HasSubstr(R"("index":2)"));
  EXPECT_THAT(Search(R"(\\u0041)", R"(\u0041)"), HasSubstr(R"("matched":true)"));
  EXPECT_THAT(Search("a", "a", "x"), Refused("flags must be"));
  EXPECT_THAT(Search("(", "a"), Failed("missing )"));
  for (const char* pattern : {"a(?=b)", "(?<!a)b", R"((a)\1)"}) {
    EXPECT_THAT(Search(pattern, "a"), Failed("no lookaround or backreference"));
  }
}

TEST(RegexMatch, StaysQuickAndSmall) {
  const std::string many = Repeat("a", 500'000);
  EXPECT_THAT(Search("(a+)+$", many + "!"), HasSubstr(R"("matched":false)"));
  EXPECT_THAT(Search("a", many), EndsWith(R"("index":999,"groups":[]}],"truncated":true})"));
  EXPECT_THAT(Search("a.{999}b", many), Failed("can search at most"));
  EXPECT_THAT(Search("(((((((((a*)))))))))", many), Failed("4 MiB"));
}

// Each match is quick, but only after a look at all the rest of the text.
TEST(RegexMatch, StopsWhenItsProcessorTimeIsSpent) {
  EXPECT_THAT(Answer("regex_match",
                     {{"pattern", "a*b|a"}, {"input", Repeat("a", 2 << 20)}, {"limit", 10000}}),
              Failed("processor time"));
}

}  // namespace
}  // namespace tollbox::executor::tools
