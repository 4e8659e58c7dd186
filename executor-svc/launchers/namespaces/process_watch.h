#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <memory>

#include "common/files/unique_fd.h"
#include "executor-svc/launchers/meter.h"

namespace tollbox::executor {

// Stands in for a cgroup where there is none, by adding up the processes in the sandbox's /proc.
// It catches honest overuse. It is no ceiling: it misses what happens between two looks, and memory
// that no process has mapped.
class ProcessWatch final : public Meter {
 public:
  // `init` is the id that the sandbox's init has on the host.
  static absl::StatusOr<std::unique_ptr<ProcessWatch>> Open(pid_t init, const Resources& limits);

  absl::StatusOr<Usage> Measure() override;

 private:
  ProcessWatch(UniqueFd proc, const Resources& limits) : proc_(std::move(proc)), limits_(limits) {}

  const UniqueFd proc_;
  const Resources limits_;
  Usage usage_;
};

}  // namespace tollbox::executor
