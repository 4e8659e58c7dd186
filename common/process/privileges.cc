#include "common/process/privileges.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <deque>
#include <map>
#include <set>

namespace tollbox::process {
namespace {

namespace fs = std::filesystem;

// From <linux/mount.h>, which clashes with <sys/mount.h>.
constexpr int kOpenTreeCloneRecursively = 0x1 | 0x8000;
constexpr int kMoveMountFromDescriptor = 0x4;
constexpr int kMaxLinks = 40;

// Something that the kernel meets on its way to a named path.
struct Waypoint {
  struct stat info{};
  fs::path link_target;
  bool named = false;
};
// In this order, a folder comes before what it holds.
using Waypoints = std::map<fs::path, Waypoint>;

absl::Status Walk(const fs::path& path, Waypoints& waypoints) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  std::deque<fs::path> parts(absolute.begin(), absolute.end());
  fs::path here;
  for (int links = 0; !parts.empty() && !error;) {
    const fs::path part = std::move(parts.front());
    parts.pop_front();
    if (part.empty() || part == ".") continue;
    const fs::path next = part == ".." ? here.parent_path() : here / part;
    Waypoint& waypoint = waypoints[next];
    if (lstat(next.c_str(), &waypoint.info) != 0) {
      error.assign(errno, std::generic_category());
    } else if (!S_ISLNK(waypoint.info.st_mode)) {
      here = next;
    } else if (++links > kMaxLinks) {
      error.assign(ELOOP, std::generic_category());
    } else {
      waypoint.link_target = fs::read_symlink(next, error);
      parts.insert(parts.begin(), waypoint.link_target.begin(), waypoint.link_target.end());
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot reach " + path.string());
  waypoints[here].named = true;
  return absl::OkStatus();
}

bool MayEnter(const struct stat& folder, const Unprivileged& user) {
  if (folder.st_uid == user.uid) return (folder.st_mode & S_IXUSR) != 0;
  return (folder.st_mode & (folder.st_gid == user.gid ? S_IXGRP : S_IXOTH)) != 0;
}

bool Attach(int mount, const char* path) {
  return syscall(SYS_move_mount, mount, "", AT_FDCWD, path, kMoveMountFromDescriptor) == 0;
}

}  // namespace

bool IsRoot() { return geteuid() == 0; }

absl::StatusOr<PrivilegeDrop> PrivilegeDrop::Plan(const Unprivileged& user) {
  if (user.uid == 0 || user.gid == 0) {
    return absl::InvalidArgumentError("an unprivileged user cannot have uid or gid 0");
  }
  Waypoints waypoints;
  for (const fs::path& path : user.reachable) ABSL_RETURN_IF_ERROR(Walk(path, waypoints));

  PrivilegeDrop drop(user.uid, user.gid);
  drop.mounts_ = user.mounts;
  // Folders that will be empty stand-ins, where each waypoint has to be made anew.
  std::set<fs::path> stand_ins;
  for (const auto& [path, waypoint] : waypoints) {
    const bool hidden = stand_ins.contains(path.parent_path());
    const bool folder = S_ISDIR(waypoint.info.st_mode);
    if (S_ISLNK(waypoint.info.st_mode)) {
      if (hidden) drop.steps_.push_back({Step::kMakeLink, path, waypoint.link_target});
    } else if (waypoint.named) {
      if (!hidden) continue;
      drop.steps_.push_back({.action = folder ? Step::kMakeFolder : Step::kMakeFile, .path = path});
      drop.steps_.push_back({.action = Step::kBind, .path = path});
    } else if (hidden || !MayEnter(waypoint.info, user)) {
      drop.steps_.push_back({.action = hidden ? Step::kMakeFolder : Step::kCover, .path = path});
      stand_ins.insert(path);
    }
  }
  return drop;
}

bool PrivilegeDrop::Take(const Step& step) {
  const char* path = step.path.c_str();
  switch (step.action) {
    case Step::kCover:
      return mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") == 0;
    case Step::kMakeFolder:
      return mkdir(path, 0755) == 0;
    case Step::kMakeFile:
      return mknod(path, S_IFREG, 0) == 0;
    case Step::kMakeLink:
      return symlink(step.link_target.c_str(), path) == 0;
    case Step::kBind:
      return Attach(step.tree, path) && close(step.tree) == 0;
  }
  return false;
}

const char* PrivilegeDrop::OpenPaths() {
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return "make a mount namespace, to pass a folder that only root may enter";
  }
  for (const auto& [folder, mount] : mounts_) {
    if (!Attach(mount, folder.c_str())) return "attach a mount";
  }
  // Take hold of every named path before a cover hides it.
  for (Step& step : steps_) {
    if (step.action != Step::kBind) continue;
    step.tree = static_cast<int>(
        syscall(SYS_open_tree, AT_FDCWD, step.path.c_str(), kOpenTreeCloneRecursively | O_CLOEXEC));
    if (step.tree < 0) return "open a path that must stay reachable";
  }
  const mode_t mask = umask(0);
  const bool done = std::ranges::all_of(steps_, Take);
  umask(mask);
  return done ? nullptr : "mount a path that must stay reachable";
}

const char* PrivilegeDrop::Apply() {
  if (!steps_.empty() || !mounts_.empty()) {
    if (const char* failure = OpenPaths()) return failure;
  }
  // The C library's wrappers would wait for threads that a forked child does not have.
  if (syscall(SYS_setgroups, 0, nullptr) != 0 || syscall(SYS_setresgid, gid_, gid_, gid_) != 0 ||
      syscall(SYS_setresuid, uid_, uid_, uid_) != 0 ||
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    return "become an unprivileged user";
  }
  return nullptr;
}

absl::Status DropPrivileges(const Unprivileged& user) {
  if (!IsRoot()) return absl::OkStatus();
  std::error_code error;
  if (std::distance(fs::directory_iterator("/proc/self/task", error), {}) != 1) {
    return absl::InternalError("privileges must be dropped before any thread starts");
  }
  ABSL_ASSIGN_OR_RETURN(PrivilegeDrop drop, PrivilegeDrop::Plan(user));

  // A change of user clears the parent-death signal.
  const pid_t parent = getppid();
  int death_signal = 0;
  prctl(PR_GET_PDEATHSIG, &death_signal);
  if (const char* failure = drop.Apply()) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot ", failure));
  }
  prctl(PR_SET_PDEATHSIG, death_signal);
  if (death_signal != 0 && getppid() != parent) kill(getpid(), death_signal);
  return absl::OkStatus();
}

}  // namespace tollbox::process
