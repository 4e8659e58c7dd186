#include "executor-svc/launchers/cgroups/tree.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/files/files.h"
#include "common/process/systemd.h"
#include "common/telemetry/log.h"
#include "executor-svc/launchers/cgroups/control_files.h"
#include "libs/crypto/crypto.h"

namespace tollbox::executor::cgroups {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTreePrefix = "tollbox-sandboxes-";
constexpr std::string_view kCure =
    "On cgroups v1, run as root. On v2, set Delegate=yes in a systemd unit, or start with "
    "`systemd-run --user --scope -p Delegate=yes` (as root, leave out --user). To run with no true "
    "memory ceiling instead, set "
    "executor.require_cgroups to false.";

// Gives an invalid descriptor if the folder is gone, or another process has it.
UniqueFd Lock(const fs::path& folder) {
  UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const bool held = lock.valid() && flock(lock.get(), LOCK_EX | LOCK_NB) == 0 &&
                    faccessat(lock.get(), "cgroup.procs", F_OK, 0) == 0;
  return held ? std::move(lock) : UniqueFd();
}

absl::StatusOr<UniqueFd> MakeLocked(const fs::path& folder) {
  // Another executor's sweep may remove the folder before it is locked.
  for (int attempt = 0; attempt < 1000; ++attempt) {
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
      const int error = errno;
      return absl::ErrnoToStatus(error, "cannot make a group in " + folder.parent_path().string());
    }
    if (UniqueFd lock = Lock(folder); lock.valid()) return lock;
    absl::SleepFor(absl::Milliseconds(5));
  }
  return absl::InternalError("cannot lock " + folder.string());
}

void Sweep(const fs::path& parent) {
  for (const fs::path& folder : Children(parent)) {
    if (!folder.filename().native().starts_with(kTreePrefix)) continue;
    if (const UniqueFd lock = Lock(folder); lock.valid()) {
      log::Info("swept the cgroup of an executor that was killed",
                {{"path", folder.native()}, {"status", Destroy(folder)}});
    }
  }
}

absl::Status EnableControllers(const fs::path& group) {
  ABSL_RETURN_IF_ERROR(Write(group / "cgroup.subtree_control", "+memory +pids"));
  // This one only shares the processors fairly, and is not always delegated.
  Write(group / "cgroup.subtree_control", "+cpu").IgnoreError();
  return absl::OkStatus();
}

// Under v2, a group can have processes or give controllers to its children, but not both. So this
// finds the nearest group that is ours to write and has none, and steps aside if we are alone.
absl::StatusOr<fs::path> FindUnifiedParent(const fs::path& own) {
  const auto is_ours = [](const fs::path& group) {
    return access((group / "cgroup.procs").c_str(), W_OK) == 0 && !process::SystemdOwns(group);
  };
  if (is_ours(own) && Members(own) == std::vector{getpid()}) {
    const fs::path leaf = own / "executor";
    mkdir(leaf.c_str(), 0755);
    Write(leaf / "cgroup.procs", "0").IgnoreError();
  }
  for (fs::path group = own; is_ours(group); group = group.parent_path()) {
    if (EnableControllers(group).ok()) return group;
  }
  return absl::FailedPreconditionError(
      absl::StrCat("no group at or above ", own.string(),
                   " is delegated to this user with the memory and pids controllers"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tree>> Tree::Create(int64_t memory_bytes) {
  absl::StatusOr<std::unique_ptr<Tree>> tree = CreateNearOwnGroup(memory_bytes);
  if (tree.ok()) return tree;
  return absl::FailedPreconditionError(
      absl::StrCat("Cgroups cannot be used: ", tree.status().message(), ". ", kCure));
}

absl::StatusOr<std::unique_ptr<Tree>> Tree::CreateNearOwnGroup(int64_t memory_bytes) {
  ABSL_ASSIGN_OR_RETURN(const std::string membership, files::Read("/proc/self/cgroup"));
  ABSL_ASSIGN_OR_RETURN(const std::string mounts, files::Read("/proc/self/mountinfo"));
  std::optional<Layout> parent = FindOwnGroup(membership, mounts);
  if (!parent) return absl::NotFoundError("the memory and pids controllers are not mounted");
  if (parent->version == Version::kV2) {
    ABSL_ASSIGN_OR_RETURN(const fs::path folder, FindUnifiedParent(parent->memory));
    parent = UnifiedLayout(folder);
  }

  const std::string name =
      absl::StrCat(kTreePrefix, getpid(), "-", absl::BytesToHexString(crypto::RandomBytes(4)));
  std::unique_ptr<Tree> tree(new Tree(parent->Child(name)));
  for (const fs::path& folder : tree->layout_.Folders()) {
    ABSL_ASSIGN_OR_RETURN(UniqueFd lock, MakeLocked(folder));
    tree->locks_.emplace(folder, std::move(lock));
    Sweep(folder.parent_path());
  }
  ABSL_RETURN_IF_ERROR(LimitMemory(tree->layout_, memory_bytes));
  ABSL_RETURN_IF_ERROR(tree->Configure());
  return tree;
}

absl::Status Tree::Configure() {
  if (layout_.version == Version::kV2) return EnableControllers(layout_.memory);
  ABSL_ASSIGN_OR_RETURN(notices_, OomNotices::Open(layout_));
  // This setting is inherited, and would make a job hang at its memory limit.
  const fs::path oom_control = layout_.memory / "memory.oom_control";
  ABSL_ASSIGN_OR_RETURN(const int64_t disabled, ReadNumber(oom_control, "oom_kill_disable"));
  return disabled != 0 ? Write(oom_control, "0") : absl::OkStatus();
}

Tree::~Tree() {
  for (const auto& [folder, lock] : locks_) {
    if (const absl::Status status = Destroy(folder); !status.ok()) {
      log::Error("the executor's cgroup is left behind", {{"error", status}});
    }
  }
}

absl::StatusOr<std::unique_ptr<Group>> Tree::NewGroup(const Resources& limits) {
  return Group::Create(layout_.Child(absl::StrCat(++groups_made_)), limits, notices_.get());
}

absl::Status Tree::DisableGroupOomKill() const {
  const fs::path file = layout_.memory.parent_path() / "memory.oom.group";
  // Neither v1 nor the root group has the file.
  return ReadNumber(file).value_or(0) == 0 ? absl::OkStatus() : Write(file, "0");
}

}  // namespace tollbox::executor::cgroups
