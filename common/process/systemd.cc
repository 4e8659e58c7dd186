#include "common/process/systemd.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include <csignal>

#include "common/process/child.h"

namespace tollbox::process {
namespace {

constexpr char kAskUsersSystemd[] = R"sh(
  export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/run/user/$(id -u)}"
  [ "$(systemctl --user show --property=Delegate --value -- "$1")" = yes ])sh";

bool UsersSystemdDelegated(const std::string& unit) {
  absl::StatusOr<Child> shell =
      Child::Start({.argv = {"/bin/sh", "-c", kAskUsersSystemd, "sh", unit},
                    .environment = CurrentEnvironment(),
                    .own_session = true,
                    .parent_death_signal = SIGKILL});
  return shell.ok() && shell->Wait().ok();
}

bool IsDelegated(const std::filesystem::path& unit) {
  for (const char* mark : {"trusted.delegate", "user.delegate"}) {
    char value = 0;
    if (getxattr(unit.c_str(), mark, &value, 1) == 1) return value == '1';
  }
  // A user's systemd leaves no mark, and all of its groups are that user's, so it has to be asked.
  if (unit.parent_path().native().contains("/user@")) return UsersSystemdDelegated(unit.filename());
  struct stat folder{};
  return stat(unit.c_str(), &folder) == 0 && folder.st_uid != 0;
}

}  // namespace

bool SystemdOwns(const std::filesystem::path& group) {
  for (auto above = group; above.has_relative_path(); above = above.parent_path()) {
    const std::filesystem::path kind = above.extension();
    if (kind == ".slice") return true;
    if (kind == ".service" || kind == ".scope") return !IsDelegated(above);
  }
  return false;
}

}  // namespace tollbox::process
