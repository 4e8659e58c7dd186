#include "executor-svc/selling/subordinate_user.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/substitute.h>
#include <fcntl.h>
#include <pwd.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <vector>

#include "common/files/files.h"
#include "common/process/child.h"

namespace tollbox::executor {
namespace {

// Only these two set-uid programs may map the ids, and only from outside the namespace.
constexpr char kMapIds[] = "read _ && newuidmap $0 0 $1 1 $3 $4 1 && newgidmap $0 0 $2 1 $3 $5 1";

absl::Status CannotSeparate(std::string_view user, std::string_view cause) {
  return absl::FailedPreconditionError(absl::StrCat(
      "To sell, sandboxes need another user than the one who has the keys, but ", cause,
      ". Run as root. Or install the package uidmap, and give this user ids that nobody else has: "
      "sudo usermod --add-subuids 900000-965535 --add-subgids 900000-965535 ",
      user, ". On Ubuntu, also run libexec/check-host."));
}

}  // namespace

std::optional<uid_t> FindSubordinateId(std::string_view file, std::string_view name, uid_t uid) {
  for (const std::string_view line : absl::StrSplit(file, '\n')) {
    const std::vector<std::string_view> fields = absl::StrSplit(line, ':');
    uid_t first = 0, count = 0;
    if (fields.size() != 3 || (fields[0] != name && fields[0] != absl::StrCat(uid)) ||
        !absl::SimpleAtoi(fields[1], &first) || !absl::SimpleAtoi(fields[2], &count)) {
      continue;
    }
    // The user's rootless containers take theirs from the start of the range.
    const uid_t last = first + count - 1;
    if (count > 0 && last >= first && last != uid && last != 0) return last;
  }
  return std::nullopt;
}

absl::Status TakeSubordinateUser(uid_t sandbox_uid) {
  const uid_t self = geteuid();
  const passwd* account = getpwuid(self);
  const std::string user = account != nullptr ? account->pw_name : absl::StrCat(self);
  const auto uid = FindSubordinateId(files::Read("/etc/subuid").value_or(""), user, self);
  const auto gid = FindSubordinateId(files::Read("/etc/subgid").value_or(""), user, self);
  if (!uid || !gid) return CannotSeparate(user, "/etc/subuid or /etc/subgid has none for " + user);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  const UniqueFd waiting(ends[0]), go(ends[1]), errors(memfd_create("tollbox", MFD_CLOEXEC));
  const std::string script =
      absl::Substitute(kMapIds, getpid(), self, getegid(), sandbox_uid, *uid, *gid);
  const process::Command command = {
      .argv = {"/bin/sh", "-c", script},
      .environment = {"PATH=/usr/local/bin:/usr/bin:/bin"},
      .descriptors = {{STDIN_FILENO, waiting.get()}, {STDERR_FILENO, errors.get()}}};
  ABSL_ASSIGN_OR_RETURN(process::Child mapper, process::Child::Start(command));
  if (unshare(CLONE_NEWUSER) != 0 || write(go.get(), "\n", 1) != 1) {
    return CannotSeparate(user, absl::StrCat("no user namespace can be made: ", strerror(errno)));
  }
  if (mapper.Wait().ok()) return absl::OkStatus();
  const std::string said = files::Read(absl::StrCat("/proc/self/fd/", errors.get())).value_or("");
  return CannotSeparate(
      user, absl::StrCat("its ids could not be mapped: ", absl::StripAsciiWhitespace(said)));
}

}  // namespace tollbox::executor
