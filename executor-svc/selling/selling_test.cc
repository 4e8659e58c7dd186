#include <sys/stat.h>
#include <sys/time.h>

#include "common/testing/support.h"
#include "executor-svc/selling/shop.h"
#include "executor-svc/selling/subordinate_user.h"

namespace tollbox::executor {
namespace {

absl::Time Midnight(int year, int month, int day) {
  return absl::FromCivil(absl::CivilDay(year, month, day), absl::UTCTimeZone());
}

TEST(ParseGvisorRelease, ReadsTheDayOfOfficialAndOfDebiansBuilds) {
  EXPECT_EQ(ParseGvisorRelease("runsc version release-20260928.0\nspec: 1.2.0\n"),
            Midnight(2026, 9, 28));
  EXPECT_EQ(ParseGvisorRelease("runsc version release-20260928.0-12-g20991231ab"),
            Midnight(2026, 9, 28));
  EXPECT_EQ(ParseGvisorRelease("runsc version 0.0~20240729.0"), Midnight(2024, 7, 29));
  for (const char* unknown : {"", "runsc version VERSION_MISSING\nspec: 20260928",
                              "runsc version release-20261350.0", "runc version 20260928"}) {
    EXPECT_EQ(ParseGvisorRelease(unknown), std::nullopt) << unknown;
  }
}

// The verdict on a runsc of that version, whose file has that date.
absl::Status JudgeRunsc(const std::string& yaml, const std::string& version,
                        absl::Time written = Midnight(2027, 6, 1)) {
  const test::TemporaryFolder folder;
  const auto root = test::Must(config::Section::Load(std::array{folder.Write("a.yaml", yaml)}));
  const std::filesystem::path runsc =
      folder.Write("runsc", "#!/bin/sh\necho runsc version " + version + "\n");
  const timeval installed = absl::ToTimeval(written);
  EXPECT_EQ(chmod(runsc.c_str(), 0755), 0);
  EXPECT_EQ(utimes(runsc.c_str(), std::array{installed, installed}.data()), 0);
  return Shop::Read(root, root.Child("executor")).CheckGvisor(runsc);
}

TEST(Shop, RefusesAGvisorThatWasOverAYearOldWhenItOpened) {
  const std::string shop = "payment: {pay_to: me, network: base}\n";
  const auto refused = test::FailsWith(absl::StatusCode::kFailedPrecondition, "install-gvisor");
  EXPECT_OK(JudgeRunsc(shop, "release-20260601.0"));
  EXPECT_THAT(JudgeRunsc(shop, "release-20260531.0"), refused);
  EXPECT_THAT(JudgeRunsc(shop, "0.0~20240729.0", absl::UnixEpoch()), refused);
  EXPECT_THAT(JudgeRunsc(shop, "VERSION_MISSING"), refused);
  EXPECT_OK(JudgeRunsc(shop + "executor: {selling_since: 2020-06-01}", "release-20200101.0"));
  EXPECT_THAT(JudgeRunsc(shop + "executor: {selling_since: 2030-01-01}", "release-20260101.0"),
              refused);
}

TEST(Shop, TakesAnyGvisorWithoutRealMoneyOrOnTheOperatorsWord) {
  for (const char* yaml : {"payment: {pay_to: me, network: base-sepolia}",
                           "{payments: off, payment: {pay_to: me, network: base}}",
                           "{payment: {pay_to: me}, executor: {allow_old_runsc: on}}"}) {
    EXPECT_OK(JudgeRunsc(yaml, "release-20200101.0")) << yaml;
  }
}

TEST(FindSubordinateId, TakesTheLastOfTheUsersFirstSoundRange) {
  constexpr std::string_view kFile =
      "alice2:100000:65536\n# alice\nalice:5:0\nalice:1000:1\nalice:4294967295:9\nalice:x:1\n"
      "alice:200000:65536\n1001:300000:1";
  EXPECT_EQ(FindSubordinateId(kFile, "alice", 1000), 265535);
  EXPECT_EQ(FindSubordinateId(kFile, "bob", 1001), 300000);
  EXPECT_EQ(FindSubordinateId(kFile, "carol", 1002), std::nullopt);
}

}  // namespace
}  // namespace tollbox::executor
