#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "common/files/files.h"
#include "local/servers/servers.h"

namespace tollbox::cli::doctor {
namespace {

namespace fs = std::filesystem;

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

constexpr absl::Duration kReadingTime = absl::Seconds(30);
constexpr uintmax_t kLittleDisk = uintmax_t{1} << 30;

// A service names every fault in its config before it does anything else. So with one that is put
// there on purpose, it names the others and stops.
std::vector<std::string> FaultsFor(std::string_view service, const Installation& installation) {
  const json::Value no_address = json::Object{{std::string(service), json::Object{{"listen", ""}}}};
  absl::StatusOr<Installation::Trial> trial =
      installation.Start(service, Installation::Base::kInstallation, no_address);
  if (!trial.ok()) return {std::string(trial.status().message())};
  if (!trial->child.WaitFor(kReadingTime)) return {absl::StrCat(service, " gave no answer")};
  std::vector<std::string> faults = absl::StrSplit(trial->log.LastWords(), '\n', absl::SkipEmpty());
  const auto planted = [&](const std::string& fault) {
    return fault.ends_with(absl::StrCat(service, ".listen must be set"));
  };
  if (std::erase_if(faults, planted) == 0 && faults.empty()) {
    return {absl::StrCat(service, " ended with ", trial->child.Wait().ToString())};
  }
  return faults;
}

void CheckDataFolder(const fs::path& data, Report& report) {
  std::error_code error;
  fs::path nearest = data;
  while (!fs::exists(nearest, error) && nearest.has_relative_path())
    nearest = nearest.parent_path();
  if (!fs::is_directory(nearest, error) || access(nearest.c_str(), R_OK | W_OK | X_OK) != 0) {
    return report.Fail("data", "this user cannot write to the folder " + nearest.string(),
                       "Run as the user who owns it, or give another --data.");
  }
  const uintmax_t free_bytes = fs::space(nearest, error).available;
  const std::string room = absl::StrCat(data.string(), " has ", free_bytes >> 20, " MiB free");
  if (free_bytes >= kLittleDisk) return report.Pass("data", room);
  report.Warn("data", room, "Make room: with a full disk, every call is refused.");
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
                absl::StrCat("If a launcher fails, ",
                             (files::ProgramFolder().parent_path() / "libexec/check-host").string(),
                             " prints the profile that allows them."));
  } else {
    report.Pass("kernel", linux_is + ", with user namespaces");
  }
}

void CheckConfig(const Installation& installation, Report& report) {
  const int before = report.failures();
  for (const std::string_view service : local::kServices) {
    for (const std::string& fault : FaultsFor(service, installation)) {
      report.Fail("config", fault, "Correct that key. docs/configuration.md lists them all.");
    }
  }
  if (report.failures() > before) return;
  const local::Settings& settings = installation.settings();
  report.Pass("config", absl::StrCat(local::ModeName(settings.mode), " mode, from ",
                                     settings.config ? settings.config->string() : "the defaults"));
}

void CheckRoom(const Installation& installation, Report& report) {
  CheckDataFolder(installation.data(), report);
  if (!installation.running().IsNull()) return;
  const int port = installation.settings().port;
  if (local::Port::Reserve(port).ok()) return report.Pass("port", absl::StrCat(port, " is free"));
  report.Warn("port", absl::StrCat(port, " is in use, or closed to this user"),
              "If that is Tollbox, give its --data. If not, choose another with --port or "
              "gateway.listen.");
}

}  // namespace tollbox::cli::doctor
