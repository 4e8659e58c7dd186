#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <set>
#include <vector>

#include "common/files/unique_fd.h"
#include "executor-svc/launchers/cgroups/control_files.h"
#include "executor-svc/launchers/cgroups/layout.h"
#include "executor-svc/launchers/cgroups/memory.h"
#include "executor-svc/launchers/meter.h"
#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor::cgroups {

// One sandbox's cgroup. The destructor kills what is left in it, and removes it.
class Group final : public Meter {
 public:
  // `above` has the notices of the parent group, and is null under v2.
  static absl::StatusOr<std::unique_ptr<Group>> Create(const Layout& layout,
                                                       const Resources& limits, OomNotices* above);
  Group(const Group&) = delete;
  ~Group() override;

  // For process::Command::cgroups.
  absl::StatusOr<std::vector<UniqueFd>> OpenMembershipFiles() const;
  absl::StatusOr<Usage> Measure() override;
  std::vector<pollfd> Alarms() const override;
  bool Remove() override;

 private:
  explicit Group(Layout layout);
  absl::Status Limit(const Resources& limits) const;
  // How often it has run out of memory at its own limit.
  absl::StatusOr<int64_t> CountOwnOoms();
  bool v1() const { return layout_.version == Version::kV1; }

  const Layout layout_;
  // Those that are still to be removed.
  std::set<std::filesystem::path> folders_ = layout_.Folders();
  Counter cpu_time_, kills_, refusals_;
  // Under v2 the first counts its own OOMs. Under v1 they are its notices, less its parent's.
  Counter ooms_;
  std::unique_ptr<OomNotices> notices_;
  OomNotices* notices_above_ = nullptr;
  int64_t earlier_notices_above_ = 0;

  int64_t seen_kills_ = 0, seen_ooms_ = 0, seen_notices_ = 0;
  std::optional<Stopwatch> since_own_oom_;
  // A notice comes before its kill is counted, and nothing announces that.
  std::optional<Stopwatch> since_notice_;
  bool killed_by_others_ = false;
};

}  // namespace tollbox::executor::cgroups
