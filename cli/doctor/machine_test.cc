#include "cli/doctor/checks.h"
#include "common/testing/support.h"

namespace tollbox::cli::doctor {
namespace {

using testing::ContainsRegex;

std::string Diagnose(const char* release, const std::map<std::string, std::string>& settings) {
  const test::TemporaryFolder folder;
  for (const char* name : {"user", "kernel"})
    std::filesystem::create_directory(folder.path() / name);
  for (const auto& [name, value] : settings) folder.Write(name, value + "\n");
  Report report;
  CheckKernel(release, folder.path(), report);
  return report.ToText();
}

TEST(CheckKernel, NamesTheSettingThatIsInTheWay) {
  const std::pair<const std::string, std::string> allowed = {"user/max_user_namespaces", "100"};
  EXPECT_THAT(Diagnose("5.14.0-427.el9", {allowed}), ContainsRegex("^ok"));
  EXPECT_THAT(Diagnose("10.0", {allowed}), ContainsRegex("^ok"));
  EXPECT_THAT(Diagnose("5.4.0-190-generic", {allowed}), ContainsRegex("^FAIL.*5.14 or later"));
  EXPECT_THAT(Diagnose("6.1", {}), ContainsRegex("^FAIL.*CONFIG_USER_NS"));
  EXPECT_THAT(Diagnose("6.1", {{allowed.first, "0"}}),
              ContainsRegex("^FAIL.*max_user_namespaces="));
  EXPECT_THAT(Diagnose("6.1", {allowed, {"kernel/unprivileged_userns_clone", "0"}}),
              ContainsRegex("^FAIL.*unprivileged_userns_clone=1"));
  EXPECT_THAT(Diagnose("6.8", {allowed, {"kernel/apparmor_restrict_unprivileged_userns", "1"}}),
              ContainsRegex("^warn.*profile"));
}

}  // namespace
}  // namespace tollbox::cli::doctor
