#include <absl/strings/str_replace.h>

#include <random>

#include "common/testing/support.h"
#include "libs/policy/parse.h"

namespace tollbox::policy {
namespace {

using test::FailsWith;
using test::Must;
using testing::ElementsAre;

constexpr char kPolicy[] = R"({
  "version": "1",
  "default": "deny",
  "tools": {
    "hash_generate": {},
    "exec": {
      "limits": [
        {"counter": "rate", "window": "minute", "max": 10, "scope": "grant"},
        {"counter": "rate", "window": "day", "max": 500}
      ]
    }
  },
  "all_tools": {"limits": [{"counter": "calls", "window": "hour", "max": 100}]}
})";

absl::StatusOr<Policy> Read(std::string_view text) {
  return Parse("p.json", text, std::vector<std::string>{"exec", "hash_generate", "json_parse"});
}

absl::StatusOr<Policy> ReadEdited(std::string_view old_text, std::string_view new_text) {
  return Read(absl::StrReplaceAll(kPolicy, {{old_text, new_text}}));
}

std::vector<std::string> Summary(const Policy& policy, std::string_view operation) {
  const Verdict verdict = Decide(policy, operation);
  std::vector<std::string> lines = {
      absl::StrCat(verdict.allowed ? "allow " : "deny ", verdict.rule)};
  for (const Limit& limit : verdict.limits) {
    lines.push_back(absl::StrCat(limit.counter, " ", limit.max, " in ", limit.window));
  }
  return lines;
}

TEST(Policy, AListedToolIsAllowedUnderItsOwnLimitsAndThoseOfAllTools) {
  const Policy policy = Must(Read(kPolicy));
  EXPECT_THAT(Summary(policy, "exec"),
              ElementsAre("allow tools.exec", "tools.exec/rate/minute 10 in 1m",
                          "tools.exec/rate/day 500 in 24h", "all_tools/calls/hour 100 in 1h"));
  EXPECT_THAT(Summary(policy, "hash_generate"),
              ElementsAre("allow tools.hash_generate", "all_tools/calls/hour 100 in 1h"));
}

TEST(Policy, TheDefaultDecidesTheRest) {
  EXPECT_THAT(Summary(Must(Read(kPolicy)), "json_parse"), ElementsAre("deny default"));
  EXPECT_THAT(Summary(Must(ReadEdited("deny", "allow")), "json_parse"),
              ElementsAre("allow default", "all_tools/calls/hour 100 in 1h"));
  EXPECT_THAT(Summary(Policy(), "exec"), ElementsAre("allow default"));
}

TEST(Policy, WindowsAreAlignedToUtc) {
  const Limit day{.window = absl::Hours(24)};
  const absl::Time midnight = absl::FromCivil(absl::CivilDay(2027, 1, 2), absl::UTCTimeZone());
  EXPECT_EQ(day.WindowEnd(midnight - absl::Nanoseconds(1)), midnight);
  EXPECT_EQ(day.WindowEnd(midnight), midnight + absl::Hours(24));
}

TEST(Policy, TheDigestCoversMeaningAndNotLayout) {
  EXPECT_EQ(Must(Read(R"({"version": "1", "default": "deny"})")).digest,
            "sha256:57b3bb31c408f5625af1167c6041e2ec11dd59a4417811740fb1b9366e707d9c");
  const std::string saved = "\xEF\xBB\xBF" + absl::StrReplaceAll(kPolicy, {{"\n", "\r\n\t"}});
  EXPECT_EQ(Must(Read(saved)).digest, Must(Read(kPolicy)).digest);
  EXPECT_NE(Must(ReadEdited("500", "501")).digest, Must(Read(kPolicy)).digest);
}

TEST(Policy, WhatSaysNothingIsAccepted) {
  const Policy policy =
      Must(Read(R"({"version": 1, "default": "deny", "hide": [], "all_tools": null,
      "tools": {"exec": {"require": [], "deny_if": null, "limits": null}}})"));
  EXPECT_THAT(Summary(policy, "exec"), ElementsAre("allow tools.exec"));
}

TEST(Policy, AFaultIsRefusedWithItsLineAndCure) {
  const std::array<const char*, 3> cases[] = {
      {R"("exec")", R"("exce")", R"(:6: tools has an unknown tool "exce"; did you mean "exec"?)"},
      {R"("exec")", R"("kubectl")",
       R"(:6: tools has an unknown tool "kubectl"; choose from "exec")"},
      {"default", "defualt",
       R"(:3: the policy has an unknown key "defualt"; did you mean "default")"},
      {R"("default": "deny",)", "", R"(:1: default is missing; it must be one of "allow", "deny")"},
      {"deny", "Deny", R"(:3: default must be one of "allow", "deny", not "Deny"; did you mean)"},
      {R"("1")", R"("2")", R"(:2: version must be "1", not "2")"},
      {R"("day")", R"("days")", R"(:9: tools.exec.limits[1].window must be one of)"},
      {R"("day")", R"("minute")", ":9: tools.exec.limits[1] has the counter and window of"},
      {"500", R"("500")", ":9: tools.exec.limits[1].max must be a whole number"},
      {"500", "0", ":9: tools.exec.limits[1].max must be a whole number, 1 or more"},
      {"500", "1.5", "not 1.5"},
      {R"(, "max": 500)", "", ":9: tools.exec.limits[1].max is missing"},
      {R"("calls")", "7", ":13: all_tools.limits[0].counter must be a name"},
      {"grant", "global", R"(:8: tools.exec.limits[0].scope must be "grant", not "global")"},
      {"{},", "false,", ":5: tools.hash_generate must be an object, not false"},
      {"{},", "null,", ":5: tools.hash_generate must be an object, not null"},
      {"{},", R"({"limits": {}},)", ":5: tools.hash_generate.limits must be a list"},
      {"{},", R"({"deny_if": [{"conditions": []}]},)", R"(:5: tools.hash_generate has "deny_if")"},
      {"{},", R"({"action": "deny"},)", "which this release cannot enforce"},
      {R"("1",)", R"("1", "hide": ["exec"],)", R"(:2: the policy has "hide", which)"},
      {"500}", "500},", "p.json:10: column 7: a comma"},
      {"hash_generate", "exec", R"(p.json:6: column 10: duplicate key "exec")"},
  };
  for (const auto& [old_text, new_text, message] : cases) {
    EXPECT_THAT(ReadEdited(old_text, new_text),
                FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
}

TEST(Policy, ADamagedByteIsRefusedOrDropsNoRule) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    std::string text = kPolicy;
    text[random() % text.size()] = static_cast<char>(random() % 128);
    const absl::StatusOr<Policy> policy = Read(text);
    if (!policy.ok()) {
      ASSERT_THAT(policy.status().message(), testing::ContainsRegex("^p.json:[1-9][0-9]*: "));
      continue;
    }
    ASSERT_FALSE(Decide(*policy, "json_parse").allowed) << text;
    ASSERT_EQ(Decide(*policy, "exec").limits.size(), 3) << text;
  }
}

}  // namespace
}  // namespace tollbox::policy
