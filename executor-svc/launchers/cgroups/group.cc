#include "executor-svc/launchers/cgroups/group.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <cerrno>

#include "common/telemetry/log.h"

namespace tollbox::executor::cgroups {

namespace fs = std::filesystem;

// Threads that run out of memory together may be killed one after another, for a single notice.
constexpr absl::Duration kOomAftermath = absl::Seconds(5);

absl::StatusOr<std::unique_ptr<Group>> Group::Create(const Layout& layout, const Resources& limits,
                                                     OomNotices* above) {
  std::unique_ptr<Group> group(new Group(layout));
  for (const fs::path& folder : group->folders_) {
    std::error_code error;
    fs::create_directory(folder, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot make " + folder.string());
  }
  ABSL_RETURN_IF_ERROR(group->Limit(limits));
  if (above == nullptr) return group;
  ABSL_ASSIGN_OR_RETURN(group->notices_, OomNotices::Open(layout));
  group->notices_above_ = above;
  // It has no process yet, so any notice of its own is the parent's too.
  const int64_t earlier = above->Count();
  group->earlier_notices_above_ = earlier - group->notices_->Count();
  return group;
}

Group::Group(Layout layout)
    : layout_(std::move(layout)),
      cpu_time_(layout_.cpu_accounting / (v1() ? "cpuacct.usage" : "cpu.stat"),
                v1() ? "" : "usage_usec"),
      kills_(layout_.memory / (v1() ? "memory.oom_control" : "memory.events"), "oom_kill"),
      refusals_(layout_.pids / "pids.events", "max"),
      ooms_(layout_.memory / "memory.events", "oom ") {}

Group::~Group() { Remove(); }

bool Group::Remove() {
  std::erase_if(folders_, [](const fs::path& folder) {
    const absl::Status status = Destroy(folder);
    if (!status.ok()) log::Error("a sandbox's cgroup is left behind", {{"error", status}});
    return status.ok();
  });
  return folders_.empty();
}

absl::Status Group::Limit(const Resources& limits) const {
  ABSL_RETURN_IF_ERROR(Write(layout_.pids / "pids.max", absl::StrCat(limits.tasks)));
  if (limits.yields) {
    // A host need not give us the cpu controller.
    (v1() ? Write(layout_.cpu / "cpu.shares", "205") : Write(layout_.cpu / "cpu.weight", "20"))
        .IgnoreError();
  }
  return LimitMemory(layout_, limits.memory_bytes);
}

absl::StatusOr<std::vector<UniqueFd>> Group::OpenMembershipFiles() const {
  std::vector<UniqueFd> files;
  for (const fs::path& folder : folders_) {
    // A new child has one thread, and moving a thread spares the kernel a machine-wide lock.
    const fs::path file = folder / (v1() ? "tasks" : "cgroup.procs");
    const int fd = open(file.c_str(), O_WRONLY | O_CLOEXEC);
    if (const int error = errno; fd < 0) {
      return absl::ErrnoToStatus(error, "cannot open " + file.string());
    }
    files.emplace_back(fd);
  }
  return files;
}

absl::StatusOr<int64_t> Group::CountOwnOoms() {
  if (!v1()) return ooms_.Read();
  // In this order, since the kernel tells a parent before its children.
  const int64_t all = notices_->Count();
  if (std::exchange(seen_notices_, all) != all) since_notice_.emplace();
  return all - (notices_above_->Count() - earlier_notices_above_);
}

absl::StatusOr<Usage> Group::Measure() {
  ABSL_ASSIGN_OR_RETURN(const int64_t cpu, cpu_time_.Read());
  ABSL_ASSIGN_OR_RETURN(const int64_t kills, kills_.Read());
  ABSL_ASSIGN_OR_RETURN(const int64_t refusals, refusals_.Read());
  // The count of kills takes in those for a limit above, and for the whole machine.
  ABSL_ASSIGN_OR_RETURN(const int64_t ooms, CountOwnOoms());
  if (ooms > seen_ooms_) {
    seen_ooms_ = ooms;
    since_own_oom_.emplace();
  }
  const bool at_own_limit = since_own_oom_ && since_own_oom_->Elapsed() < kOomAftermath;
  if (kills > std::exchange(seen_kills_, kills) && !at_own_limit) killed_by_others_ = true;
  if (killed_by_others_) {
    return absl::DataLossError(
        "the sandbox was within its limit, and was killed because the machine ran out of memory");
  }
  return Usage{.cpu_time = v1() ? absl::Nanoseconds(cpu) : absl::Microseconds(cpu),
               .memory_events = kills,
               .task_events = refusals,
               .must_sample = since_notice_ && since_notice_->Elapsed() < kOomAftermath};
}

std::vector<pollfd> Group::Alarms() const {
  return {refusals_.Watch(), v1() ? notices_->Watch() : kills_.Watch()};
}

}  // namespace tollbox::executor::cgroups
