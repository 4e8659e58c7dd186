#include "local/supervisor/delegation.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "common/files/files.h"
#include "common/process/systemd.h"
#include "local/supervisor/data_folder.h"

namespace tollbox::local {
namespace {

namespace fs = std::filesystem;

// It takes the manager, --system or --user, and the scope's name. busctl only queues the scope's
// start, and systemctl waits for it.
constexpr char kMoveParentToScope[] = R"sh(
  busctl "$1" --timeout=600 call org.freedesktop.systemd1 /org/freedesktop/systemd1 \
    org.freedesktop.systemd1.Manager StartTransientUnit 'ssa(sv)a(sa(sv))' "$2" fail 4 \
    Description s Tollbox PIDs au 1 "$PPID" Delegate b true CollectMode s inactive-or-failed 0 &&
  systemctl "$1" start "$2")sh";

absl::StatusOr<process::Child> StartScript(const char* script, const char* manager = "",
                                           const std::string& unit = "") {
  return process::Child::Start({.argv = {"/bin/sh", "-c", script, "sh", manager, unit},
                                .environment = process::CurrentEnvironment(),
                                .own_session = true,
                                .parent_death_signal = SIGKILL});
}

std::optional<fs::path> OwnUnifiedGroup() {
  const std::string membership = files::Read("/proc/self/cgroup").value_or("");
  std::string_view group = absl::StripAsciiWhitespace(membership);
  // With v2 alone, this is the only line.
  if (!absl::ConsumePrefix(&group, "0::/")) return std::nullopt;
  return fs::path("/sys/fs/cgroup") / group;
}

}  // namespace

std::optional<process::Child> TakeDelegatedCgroup() {
  const std::optional<fs::path> first = OwnUnifiedGroup();
  if (!first || StepAsideInCgroup(getpid(), *first) || !MayLeaveCgroup(*first)) return std::nullopt;
  // A user's systemd stops, and its scopes with it, when their last login has no process left. So
  // one stays behind, and `nohup` still works.
  absl::StatusOr<process::Child> left_behind = StartScript("exec sleep infinity");
  const std::string scope = absl::StrCat("tollbox-", RandomToken().substr(0, 8), ".scope");
  absl::StatusOr<process::Child> mover =
      StartScript(kMoveParentToScope, process::IsRoot() ? "--system" : "--user", scope);
  if (mover.ok()) mover->Wait();

  const std::optional<fs::path> second = OwnUnifiedGroup();
  if (!second || second->filename() != scope) return std::nullopt;
  StepAsideInCgroup(getpid(), *second);
  return left_behind.ok() ? std::optional(*std::move(left_behind)) : std::nullopt;
}

bool StepAsideInCgroup(pid_t self, const fs::path& group) {
  if (process::SystemdOwns(group) ||
      files::Read(group / "cgroup.procs").value_or("") != absl::StrCat(self, "\n") ||
      !files::Read(group / "cgroup.controllers").value_or("").contains("memory")) {
    return false;
  }
  // If the group is not ours to write, the executor says so.
  mkdir((group / "main").c_str(), 0755);
  return static_cast<bool>(std::ofstream(group / "main/cgroup.procs") << self << std::flush);
}

bool MayLeaveCgroup(const fs::path& group) {
  return group.extension() == ".scope" &&
         files::Read(group / "memory.max").value_or("max\n") == "max\n";
}

}  // namespace tollbox::local
