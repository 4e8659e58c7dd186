#include "executor-svc/selling/shop.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "common/files/files.h"
#include "common/process/child.h"

namespace tollbox::executor {
namespace {

constexpr absl::Duration kOldestGvisor = absl::Hours(365 * 24);
// 2026-12-01, before this program was released. Archives and images may date their files earlier.
constexpr time_t kEarliestInstall = 1'796'083'200;

std::optional<absl::Time> ParseDay(std::string_view text) {
  absl::Time day;
  return absl::ParseTime("%E4Y-%m-%d", text, &day, nullptr) ? std::optional(day) : std::nullopt;
}

}  // namespace

Shop Shop::Read(const config::Section& root, const config::Section& config) {
  const config::Section payment = root.Child("payment");
  const std::string network = payment.Text("network", "");
  const bool is_test_network = network == "base-sepolia" || network == "eip155:84532";
  const bool allows_old = config.Flag("allow_old_runsc", false);
  Shop shop;
  shop.is_selling =
      root.Flag("payments", true) && payment.Has("pay_to") && !payment.Has("chain_instance");
  shop.needs_current_gvisor = shop.is_selling && !is_test_network && !allows_old;
  const std::string since = config.Text("selling_since", "");
  shop.opened = ParseDay(since);
  if (!shop.opened && !since.empty()) {
    config.Reject("selling_since", "must be a day, such as 2027-03-01");
  }
  return shop;
}

absl::Status Shop::CheckGvisor(const std::filesystem::path& runsc) const {
  struct stat file{};
  // The launcher reports one that is missing.
  if (!needs_current_gvisor || stat(runsc.c_str(), &file) != 0) return absl::OkStatus();
  const std::optional<absl::Time> released = GvisorRelease(runsc);
  const absl::Time installed = absl::FromTimeT(std::max(file.st_mtime, kEarliestInstall));
  if (released && opened.value_or(installed) - *released <= kOldestGvisor) {
    return absl::OkStatus();
  }
  const std::string fault =
      released ? absl::FormatTime("is of %Y-%m-%d, over a year old", *released, absl::UTCTimeZone())
               : "does not say which release it is";
  const std::filesystem::path installer =
      files::ProgramFolder().parent_path() / "libexec/install-gvisor";
  return absl::FailedPreconditionError(absl::StrCat(
      runsc.string(), " ", fault,
      ", and gVisor is all that stands between paying strangers and this machine. Run `",
      installer.string(),
      " FOLDER` and set executor.runsc to FOLDER/runsc. To sell with it all the same, "
      "set executor.allow_old_runsc."));
}

std::optional<absl::Time> ParseGvisorRelease(std::string_view version) {
  std::string year, month, day;
  if (!RE2::PartialMatch(version, R"(^runsc version \S*?\b(20\d\d)(\d\d)(\d\d)\b)", &year, &month,
                         &day)) {
    return std::nullopt;
  }
  return ParseDay(absl::StrCat(year, "-", month, "-", day));
}

std::optional<absl::Time> GvisorRelease(const std::filesystem::path& runsc) {
  const UniqueFd output(memfd_create("tollbox", MFD_CLOEXEC));
  absl::StatusOr<process::Child> child = process::Child::Start(
      {.argv = {runsc, "--version"}, .descriptors = {{STDOUT_FILENO, output.get()}}});
  if (!child.ok() || !child->WaitFor(absl::Minutes(5))) return std::nullopt;
  return ParseGvisorRelease(files::Read(absl::StrCat("/proc/self/fd/", output.get())).value_or(""));
}

}  // namespace tollbox::executor
