#include "executor-svc/tools/testing/calls.h"

namespace tollbox::executor::tools {
namespace {

using Moments = std::initializer_list<std::pair<json::Value, std::string>>;

std::string Iso(const json::Value& input, std::string_view zone = "",
                std::string_view format = "") {
  const std::string answer =
      Answer("timestamp_parse", {{"input", input}, {"timezone", zone}, {"format", format}});
  const absl::StatusOr<json::Value> output = json::Parse(answer);
  return output.ok() ? std::string((*output)["iso"].Text()) : answer;
}

TEST(TimestampParse, ReadsOneInstantHoweverItIsWritten) {
  for (const char* input : {"2026-03-14T21:30:00Z",
                            "2026-03-14 21:30",
                            "2026-03-14t23:30:00.000+02:00",
                            "2026-03-14T22:30:00+01:00[Europe/Paris]",
                            "2026-03-14T21:30Z[Europe/Paris]",
                            "20260314T213000Z",
                            "20260314213000",
                            "202603142130",
                            "2026/3/14 21:30 UTC",
                            "14.03.2026 21:30",
                            "3/14/2026, 9:30:00\u202fPM",
                            "Sat, 14 Mar 2026 21:30:00 GMT",
                            "14 Mar 2026 16:30 EST",
                            "Sat Mar 14 21:30:00 2026",
                            "Sat Mar 14 21:30:00 UTC 2026",
                            "[14/Mar/2026:14:30:00 -0700]",
                            "Sun Mar 15 2026 03:00:00 GMT+0530 (India Standard Time)",
                            "March 14th, 2026 at 9:30 p.m.",
                            "the 14th of March 2026, 17:30 America/New_York",
                            "\uFEFF 1773523800\r\n",
                            "1773523800000"}) {
    EXPECT_EQ(Iso(input), "2026-03-14T21:30:00.000Z") << input;
  }
}

TEST(TimestampParse, KnowsTheEdges) {
  for (const auto& [input, iso] : Moments{
           {0, "1970-01-01T00:00:00.000Z"},
           {json::Number{"1700000000.123"}, "2023-11-14T22:13:20.123Z"},
           {"2024-02-29", "2024-02-29T00:00:00.000Z"},
           {"20240229", "2024-02-29T00:00:00.000Z"},
           {"04/04/2026 12am", "2026-04-04T00:00:00.000Z"},
           {"2016-12-31T23:59:60Z", "2017-01-01T00:00:00.000Z"},
           {"0001-01-01T24:00", "0001-01-02T00:00:00.000Z"},
           {"2026-01-01T00:00:00.123999999Z", "2026-01-01T00:00:00.123Z"},
       }) {
    EXPECT_EQ(Iso(input), iso) << json::Write(input);
  }
  EXPECT_EQ(Answer("timestamp_parse", R"({"input": -0.5, "timezone": "asia/kolkata"})"),
            R"({"iso":"1969-12-31T23:59:59.500Z","unix":-1,"unixMs":-500,)"
            R"("local":"1970-01-01T05:29:59.500+05:30"})");
}

TEST(TimestampParse, DoesNotGuess) {
  for (const auto& [input, reason] : Moments{
           {"03/04/2026", "format"},
           {"13/04/26", "format"},
           {"2026", "ambiguous"},
           {20260304, "ambiguous"},
           {"March 4", "not a full date"},
           {"tomorrow", "not a full date"},
           {"2026-02-29", "no such date"},
           {"2026-03-04 24:01", "no such time"},
           {"2026-03-04 13:00 pm", "no such time"},
           {"Mon, 4 Mar 2026", "is a wednesday"},
           {"2026-03-04 10:00 IST", "time zone"},
           {"2026-03-04 10:00+25:00", "time zone"},
           {json::Number{"1e300"}, "years 1 to 9999"},
           {Repeat("1", 300), "256 bytes"},
       }) {
    EXPECT_THAT(Iso(input), Failed(reason)) << json::Write(input);
  }
}

TEST(TimestampParse, FollowsAZonesRules) {
  EXPECT_EQ(Iso("2026-01-15 12:00", "America/New_York"), "2026-01-15T17:00:00.000Z");
  EXPECT_EQ(Iso("2026-07-15 12:00", "America/New_York"), "2026-07-15T16:00:00.000Z");
  EXPECT_EQ(Iso("2026-07-15 12:00Z", "America/New_York"), "2026-07-15T12:00:00.000Z");
  EXPECT_THAT(Iso("2026-03-08 02:30", "America/New_York"), Failed("skip"));
  EXPECT_THAT(Iso("2026-11-01 01:30", "America/New_York"), Failed("twice"));
  for (const char* zone : {"BST", "Mars/Olympus", "../UTC"}) {
    EXPECT_THAT(Iso("2026-01-01", zone), Failed("time zone"));
  }
}

TEST(TimestampParse, FollowsAFormat) {
  EXPECT_EQ(Iso("03/04/2026", "", "%d/%m/%Y"), "2026-04-03T00:00:00.000Z");
  EXPECT_EQ(Iso("3/4/2026", "", "MM/DD/YYYY"), "2026-03-04T00:00:00.000Z");
  EXPECT_EQ(Iso("03/04/26 10:05", "+02:00", "dd/mm/yy HH:mm"), "2026-04-03T08:05:00.000Z");
  EXPECT_EQ(Iso("03/04/2026 +0100", "Asia/Tokyo", "%d/%m/%Y %z"), "2026-04-02T23:00:00.000Z");
  EXPECT_EQ(Iso(1500, "", "unix_ms"), "1970-01-01T00:00:01.500Z");
  EXPECT_THAT(Iso("30/02/2026", "", "%d/%m/%Y"), Failed("not a valid time"));
  EXPECT_THAT(Iso("03/04/26", "", "%d/%m/%Y"), Failed("%y"));
  EXPECT_THAT(Iso("10:00", "", "%H:%M"), Failed("needs a year"));
  EXPECT_THAT(Iso("infinite-future", "", "%F"), Failed("years 1 to 9999"));
}

TEST(TimestampParse, TellsMinutesFromMonthsAndNoonFromMidnight) {
  for (const auto& [input, format] : Moments{
           {"2026-03-04_12-05", "YYYY-MM-DD_HH-mm"},
           {"04/03/2026 12.05", "DD/MM/YYYY H.mm"},
           {"12.05 pm 04/03/2026", "h.mm a dd/mm/yyyy"},
           {"04/03/2026 12:05", "dd/mm/yyyy hh:mm"},
           {"04/03/2026 12:05", "%d/%m/%Y %I:%M"},
           {"04/03/2026 at 12h05", "DD/MM/YYYY 'at' H[h]mm"},
           {"20260304 120500", "YYYYMMDD HHMMSS"},
           {"202603041205", "%Y%m%d%H%M"},
           {"2026-03-04T12:05:00.000Z", "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'"},
           {"2026-03-04T12:05:00Z", "ISO 8601"},
       }) {
    EXPECT_EQ(Iso(input, "", format), "2026-03-04T12:05:00.000Z") << format;
  }
}

TEST(TimestampParse, ReadsBackWhatAnotherLibraryPrints) {
  constexpr const char* kLayouts[] = {"%Y-%m-%dT%H:%M:%S%Ez", "%a, %d %b %Y %H:%M:%S %z",
                                      "%d/%b/%Y:%H:%M:%S %z", "%A, %B %e, %Y %I:%M:%S %p GMT%z",
                                      "%Y%m%dT%H%M%S%z"};
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const absl::Time time =
        absl::FromUnixSeconds(static_cast<int64_t>(random()) * 3 - 4'000'000'000);
    const absl::TimeZone zone = absl::FixedTimeZone((static_cast<int>(random() % 105) - 48) * 900);
    const std::string text = absl::FormatTime(kLayouts[round % std::size(kLayouts)], time, zone);
    ASSERT_EQ(Iso(text), absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone()))
        << text;
  }
}

TEST(TimestampParse, GivesATimeThatReadsBackOrAReason) {
  constexpr std::string_view kPieces[] = {
      "2026-03-04", "2026",      "13", "4", " ",   "-", "/", ":",
      "T",          "10:30",     "pm", "+", "May", "Z", "é", "99999999999999999999",
      ".",          "Asia/Tokyo"};
  std::mt19937 random(2);
  for (int round = 0; round < 3000; ++round) {
    const std::string iso = Iso(Jumble(random, kPieces, 6), "", round % 4 == 0 ? "%Y-%m-%d" : "");
    if (!iso.starts_with("failed: ")) ASSERT_EQ(Iso(iso), iso);
  }
}

}  // namespace
}  // namespace tollbox::executor::tools
