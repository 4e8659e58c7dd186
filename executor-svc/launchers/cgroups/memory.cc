#include "executor-svc/launchers/cgroups/memory.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>

#include "common/files/files.h"
#include "executor-svc/launchers/cgroups/control_files.h"

namespace tollbox::executor::cgroups {

absl::Status LimitMemory(const Layout& group, int64_t bytes) {
  const bool v1 = group.version == Version::kV1;
  const std::string limit = absl::StrCat(bytes);
  ABSL_RETURN_IF_ERROR(Write(group.memory / (v1 ? "memory.limit_in_bytes" : "memory.max"), limit));
  const absl::Status swap = v1 ? Write(group.memory / "memory.memsw.limit_in_bytes", limit)
                               : Write(group.memory / "memory.swap.max", "0");
  // A kernel that does not account for swap has neither file.
  return absl::IsNotFound(swap) ? absl::OkStatus() : swap;
}

int64_t EffectiveMemoryLimit(const Layout& group) {
  if (group.version == Version::kV1) {
    return ReadNumber(group.memory / "memory.stat", "hierarchical_memory_limit")
        .value_or(INT64_MAX);
  }
  int64_t lowest = INT64_MAX;
  for (std::filesystem::path folder = group.memory;
       access((folder / "cgroup.procs").c_str(), F_OK) == 0; folder = folder.parent_path()) {
    // With no limit it says "max", and without the controller it is absent.
    lowest = std::min(lowest, ReadNumber(folder / "memory.max").value_or(INT64_MAX));
  }
  return lowest;
}

int64_t AvailableMemory() {
  const int64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const std::optional<Layout> own = FindOwnGroup(files::Read("/proc/self/cgroup").value_or(""),
                                                 files::Read("/proc/self/mountinfo").value_or(""));
  return own ? std::min(machine, EffectiveMemoryLimit(*own)) : machine;
}

absl::StatusOr<std::unique_ptr<OomNotices>> OomNotices::Open(const Layout& group) {
  const std::filesystem::path path = group.memory / "memory.oom_control";
  UniqueFd events(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  const UniqueFd control(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (const int error = errno; !events.valid() || !control.valid()) {
    return absl::ErrnoToStatus(error, "cannot watch " + path.string());
  }
  ABSL_RETURN_IF_ERROR(
      Write(group.memory / "cgroup.event_control", absl::StrCat(events.get(), " ", control.get())));
  return std::unique_ptr<OomNotices>(new OomNotices(std::move(events)));
}

int64_t OomNotices::Count() {
  const absl::MutexLock lock(mutex_);
  if (eventfd_t more = 0; eventfd_read(events_.get(), &more) == 0) {
    count_ += static_cast<int64_t>(more);
  }
  return count_;
}

}  // namespace tollbox::executor::cgroups
