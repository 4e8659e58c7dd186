#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "cli/doctor/checks.h"
#include "common/files/files.h"

namespace tollbox::cli::doctor {
namespace {

constexpr std::pair kOldestKernel = {5, 14};

// Of "6.1.0-18-amd64", 6 and 1.
std::pair<int, int> VersionOf(std::string_view release) {
  const std::pair<std::string_view, std::string_view> words =
      absl::StrSplit(release, absl::ByAnyChar(".-+"));
  std::pair version = {0, 0};
  const bool read = absl::SimpleAtoi(words.first, &version.first) &&
                    absl::SimpleAtoi(words.second, &version.second);
  return read ? version : std::pair(0, 0);
}

}  // namespace

void CheckKernel(std::string_view release, const std::filesystem::path& settings, Report& report) {
  const auto setting = [&](const char* name) {
    return std::string(absl::StripAsciiWhitespace(files::Read(settings / name).value_or("")));
  };
  const std::string linux_is = absl::StrCat("Linux ", release);
  if (VersionOf(release) < kOldestKernel) {
    report.Fail("kernel", linux_is + " is too old", "Use Linux 5.14 or later.");
  } else if (const std::string most = setting("user/max_user_namespaces"); most.empty()) {
    report.Fail("kernel", linux_is + " has no user namespaces",
                "Use a kernel with CONFIG_USER_NS.");
  } else if (most == "0") {
    report.Fail("kernel", "user namespaces are turned off",
                "sudo sysctl user.max_user_namespaces=65536, and keep that in /etc/sysctl.d.");
  } else if (setting("kernel/unprivileged_userns_clone") == "0") {
    report.Fail("kernel", "only root may make user namespaces, and no sandbox runs as root",
                "sudo sysctl kernel.unprivileged_userns_clone=1, and keep that in /etc/sysctl.d.");
  } else if (setting("kernel/apparmor_restrict_unprivileged_userns") == "1") {
    report.Warn("kernel", "AppArmor restricts user namespaces",
                "If a launcher fails, give libexec/bwrap a profile with `userns,` or run "
                "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0.");
  } else {
    report.Pass("kernel", linux_is + ", with user namespaces");
  }
}

}  // namespace tollbox::cli::doctor
