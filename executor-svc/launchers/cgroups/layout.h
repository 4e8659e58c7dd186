#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string_view>

namespace tollbox::executor::cgroups {

enum class Version { kV1, kV2 };

// One group's folder for each controller. Under v2 they are all the same folder.
struct Layout {
  bool operator==(const Layout&) const = default;

  Layout Child(std::string_view name) const;
  // Without repeats.
  std::set<std::filesystem::path> Folders() const { return {memory, pids, cpu, cpu_accounting}; }

  Version version = Version::kV2;
  std::filesystem::path memory, pids, cpu, cpu_accounting;
};

Layout UnifiedLayout(const std::filesystem::path& folder);

// A process's own group, from the text of its /proc/PID/cgroup and /proc/PID/mountinfo.
// A hybrid host counts as v1, since that is where its controllers are.
std::optional<Layout> FindOwnGroup(std::string_view membership, std::string_view mounts);

}  // namespace tollbox::executor::cgroups
