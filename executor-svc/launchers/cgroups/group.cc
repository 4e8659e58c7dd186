#include "executor-svc/launchers/cgroups/group.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <cerrno>

#include "common/telemetry/log.h"

namespace tollbox::executor::cgroups {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<Group>> Group::Create(const Layout& layout,
                                                     const Resources& limits) {
  std::unique_ptr<Group> group(new Group(layout));
  for (const fs::path& folder : group->folders_) {
    std::error_code error;
    fs::create_directory(folder, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot make " + folder.string());
  }
  ABSL_RETURN_IF_ERROR(group->Limit(limits));
  return group;
}

Group::Group(Layout layout)
    : layout_(std::move(layout)),
      cpu_time_(layout_.cpu_accounting / (v1() ? "cpuacct.usage" : "cpu.stat"),
                v1() ? "" : "usage_usec"),
      kills_(layout_.memory / (v1() ? "memory.oom_control" : "memory.events"), "oom_kill"),
      refusals_(layout_.pids / "pids.events", "max") {}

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
  const std::string bytes = absl::StrCat(limits.memory_bytes);
  ABSL_RETURN_IF_ERROR(Write(layout_.pids / "pids.max", absl::StrCat(limits.tasks)));
  ABSL_RETURN_IF_ERROR(
      Write(layout_.memory / (v1() ? "memory.limit_in_bytes" : "memory.max"), bytes));
  if (limits.yields) {
    // A host need not give us the cpu controller.
    (v1() ? Write(layout_.cpu / "cpu.shares", "205") : Write(layout_.cpu / "cpu.weight", "20"))
        .IgnoreError();
  }
  const absl::Status swap = v1() ? Write(layout_.memory / "memory.memsw.limit_in_bytes", bytes)
                                 : Write(layout_.memory / "memory.swap.max", "0");
  // A kernel that does not account for swap has neither file.
  return absl::IsNotFound(swap) ? absl::OkStatus() : swap;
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

absl::StatusOr<Usage> Group::Measure() {
  ABSL_ASSIGN_OR_RETURN(const int64_t cpu, cpu_time_.Read());
  ABSL_ASSIGN_OR_RETURN(const int64_t kills, kills_.Read());
  ABSL_ASSIGN_OR_RETURN(const int64_t refusals, refusals_.Read());
  return Usage{.cpu_time = v1() ? absl::Nanoseconds(cpu) : absl::Microseconds(cpu),
               .out_of_memory = kills > 0,
               .out_of_tasks = refusals > 0,
               .memory_events = kills,
               .task_events = refusals};
}

}  // namespace tollbox::executor::cgroups
