#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <set>
#include <vector>

#include "common/files/unique_fd.h"
#include "executor-svc/launchers/cgroups/control_files.h"
#include "executor-svc/launchers/cgroups/layout.h"
#include "executor-svc/launchers/meter.h"

namespace tollbox::executor::cgroups {

// One sandbox's cgroup. The destructor kills what is left in it, and removes it.
class Group final : public Meter {
 public:
  static absl::StatusOr<std::unique_ptr<Group>> Create(const Layout& layout,
                                                       const Resources& limits);
  Group(const Group&) = delete;
  ~Group() override;

  // For process::Command::cgroups.
  absl::StatusOr<std::vector<UniqueFd>> OpenMembershipFiles() const;
  absl::StatusOr<Usage> Measure() override;
  bool Remove() override;

 private:
  explicit Group(Layout layout);
  absl::Status Limit(const Resources& limits) const;
  bool v1() const { return layout_.version == Version::kV1; }

  const Layout layout_;
  // Those that are still to be removed.
  std::set<std::filesystem::path> folders_ = layout_.Folders();
  Counter cpu_time_, kills_, refusals_;
};

}  // namespace tollbox::executor::cgroups
