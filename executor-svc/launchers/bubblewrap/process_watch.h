#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <memory>
#include <string_view>
#include <vector>

#include "common/files/unique_fd.h"
#include "executor-svc/launchers/meter.h"

namespace tollbox::executor {

// Stands in for a cgroup where there is none, by adding up the sandbox's processes and files. It
// catches honest overuse. It is no ceiling: it misses what happens between two looks, and memory
// that is in neither.
class ProcessWatch final : public Meter {
 public:
  // `init` is the id that the sandbox's init has on the host. If `memory_file` is not empty, one
  // of the processes has a file in memory by that name, and it counts against the limit.
  static absl::StatusOr<std::unique_ptr<ProcessWatch>> Open(pid_t init, const Resources& limits,
                                                            std::string_view memory_file);

  absl::StatusOr<Usage> Measure() override;

 private:
  ProcessWatch(UniqueFd proc, const Resources& limits) : proc_(std::move(proc)), limits_(limits) {}

  const UniqueFd proc_;
  const Resources limits_;
  // One or the other holds the job's files.
  UniqueFd memory_file_;
  std::vector<UniqueFd> scratch_folders_;
  Usage usage_;
};

}  // namespace tollbox::executor
