#include "cli/history/history.h"

#include "common/testing/support.h"

namespace tollbox::cli {
namespace {

using test::FailsWith;
using test::Must;
using testing::HasSubstr;

TEST(Csv, ALabelStaysText) {
  for (const auto& [label, field] :
       std::map<std::string, std::string>{{"scout", "scout"},
                                          {"a=1", "a=1"},
                                          {"=1+1", "'=1+1"},
                                          {"+1", "'+1"},
                                          {"-1", "'-1"},
                                          {"@A1", "'@A1"},
                                          {"＝1", "'＝1"},
                                          {" =1", "\"' =1\""},
                                          {"\t1", "\"'\t1\""},
                                          {"a;=1", "\"a;'=1\""},
                                          {"a;\"=1", "\"a;'\"\"=1\""},
                                          {"a\",=1\n=2", "\"a\"\",=1\n'=2\""}}) {
    EXPECT_EQ(CsvRecord({{"label", label}}), field);
  }
}

TEST(Csv, ANumberStaysANumber) {
  const json::Object row = {{"code", -1}, {"key", nullptr}, {"dry", true}};
  EXPECT_EQ(CsvHeading(row), "code,key,dry");
  EXPECT_EQ(CsvRecord(row), "-1,,true");
}

TEST(Period, TakesAgesDaysAndTimes) {
  const absl::Time now = absl::FromUnixSeconds(10 * 86400);
  const history::v1::Period ages = Must(PeriodOptions{"2d", "90m"}.Read(now));
  EXPECT_EQ(ages.since().seconds(), 8 * 86400);
  EXPECT_EQ(ages.until().seconds(), 10 * 86400 - 5400);
  const history::v1::Period day = Must(PeriodOptions{"1970-01-02", "1970-01-02"}.Read(now));
  EXPECT_EQ(day.since().seconds(), 86400);
  EXPECT_EQ(day.until().seconds(), 2 * 86400);
  const history::v1::Period exact =
      Must(PeriodOptions{.since = "1970-01-01T01:00:01.5+01:00"}.Read(now));
  EXPECT_EQ(exact.since().seconds(), 1);
  EXPECT_EQ(exact.since().nanos(), 500'000'000);
  EXPECT_FALSE(exact.has_until());
}

TEST(Period, RefusesWhatItWouldHaveToGuess) {
  const auto kBad = absl::StatusCode::kInvalidArgument;
  for (const char* text : {"", "03/04/2026", "2026-02-30", "-1h", "7", "2026-01-01T10:00"}) {
    EXPECT_THAT(PeriodOptions{.since = text}.Read(absl::UnixEpoch()),
                FailsWith(kBad, "--since must be"));
  }
  EXPECT_THAT((PeriodOptions{"1h", "2h"}.Read(absl::UnixEpoch())), FailsWith(kBad, "come before"));
}

TEST(Story, ACallersTextCannotPassForOurs) {
  history::v1::GetStoryResponse story;
  story.mutable_job()->set_ran(true);
  story.mutable_job()->mutable_caller()->set_agent_id("x\nPayment   settled");
  story.set_reply_json(R"({"stdout": "y\nPayment   settled\n"})");
  const std::string told = TellStory(StoryFields(story));
  EXPECT_THAT(told, testing::Not(HasSubstr("\nPayment   settled")));
  EXPECT_THAT(told, HasSubstr("Request\n  (expired)\nReply\n  stdout:\n    | y\n"));
}

}  // namespace
}  // namespace tollbox::cli
