#include "executor-svc/launchers/cgroups/layout.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <vector>

namespace tollbox::executor::cgroups {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string_view>;

// The v2 hierarchy is listed with no controller's name.
constexpr std::string_view kUnified;

bool Lists(std::string_view list, std::string_view name) {
  return std::ranges::contains(Words(absl::StrSplit(list, ',')), name);
}

// Each line is ID:CONTROLLERS:PATH.
std::optional<fs::path> GroupOf(std::string_view controller, std::string_view membership) {
  for (const std::string_view line : absl::StrSplit(membership, '\n')) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && Lists(fields[1], controller)) return fields[2];
  }
  return std::nullopt;
}

// Each line is ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS.
std::optional<fs::path> FolderOf(std::string_view controller, std::string_view membership,
                                 std::string_view mounts) {
  const std::optional<fs::path> group = GroupOf(controller, membership);
  if (!group) return std::nullopt;
  for (const std::string_view line : absl::StrSplit(mounts, '\n')) {
    const Words fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    const bool matches = controller == kUnified
                             ? type == "cgroup2"
                             : type == "cgroup" && Lists(fields.back(), controller);
    // A container may have only a part of the hierarchy mounted.
    const fs::path below = group->lexically_relative(fields[3]);
    if (!matches || below.empty() || *below.begin() == "..") continue;
    return below == "." ? fs::path(fields[4]) : fields[4] / below;
  }
  return std::nullopt;
}

}  // namespace

Layout Layout::Child(std::string_view name) const {
  return {version, memory / name, pids / name, cpu / name, cpu_accounting / name};
}

Layout UnifiedLayout(const fs::path& folder) {
  return {Version::kV2, folder, folder, folder, folder};
}

std::optional<Layout> FindOwnGroup(std::string_view membership, std::string_view mounts) {
  const auto folder = [&](std::string_view name) { return FolderOf(name, membership, mounts); };
  const auto memory = folder("memory"), pids = folder("pids"), accounting = folder("cpuacct");
  if (memory && pids && accounting) {
    return Layout{Version::kV1, *memory, *pids, folder("cpu").value_or(*accounting), *accounting};
  }
  return folder(kUnified).transform(UnifiedLayout);
}

}  // namespace tollbox::executor::cgroups
