#include "executor-svc/launchers/cgroups/layout.h"

#include "common/testing/support.h"
#include "executor-svc/launchers/cgroups/memory.h"

namespace tollbox::executor::cgroups {
namespace {

TEST(CgroupLayout, Unified) {
  constexpr std::string_view kMounts =
      "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
      "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";
  EXPECT_EQ(FindOwnGroup("0::/system.slice/a:b.service\n", kMounts),
            UnifiedLayout("/sys/fs/cgroup/system.slice/a:b.service"));
  EXPECT_EQ(FindOwnGroup("0::/\n", kMounts), UnifiedLayout("/sys/fs/cgroup"));
  EXPECT_EQ(FindOwnGroup("0::/../outside\n", kMounts), std::nullopt);
}

TEST(CgroupLayout, HybridWithJoinedControllersInAContainer) {
  const std::optional<Layout> layout = FindOwnGroup(
      "5:cpuset:/\n4:memory:/box/job\n3:cpu,cpuacct:/box\n2:pids:/box\n1:name=systemd:/\n0::/\n",
      "31 30 0:27 / /cg/unified rw - cgroup2 cgroup2 rw\n"
      "32 30 0:28 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
      "33 30 0:29 /other /cg/elsewhere rw - cgroup cgroup rw,memory\n"
      "34 30 0:29 /box /cg/memory rw - cgroup cgroup rw,memory\n"
      "35 30 0:30 /box /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
      "36 30 0:31 /box /cg/pids rw master:9 - cgroup cgroup rw,pids\n");
  EXPECT_EQ(layout, (Layout{Version::kV1, "/cg/memory/job", "/cg/pids", "/cg/cpu,cpuacct",
                            "/cg/cpu,cpuacct"}));
  EXPECT_EQ(layout.value().Folders().size(), 3);
}

TEST(CgroupLayout, NoneMounted) {
  EXPECT_EQ(FindOwnGroup("0::/\n", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"), std::nullopt);
  EXPECT_EQ(FindOwnGroup("", ""), std::nullopt);
}

TEST(CgroupLayout, TheLowestUnifiedLimitAboveAGroupHolds) {
  const test::TemporaryFolder root;
  std::filesystem::create_directories(root.path() / "pod/box/leaf");
  for (const std::string group : {"", "pod/", "pod/box/", "pod/box/leaf/"}) {
    root.Write(group + "cgroup.procs", "");
  }
  const Layout leaf = UnifiedLayout(root.path() / "pod/box/leaf");
  root.Write("pod/box/memory.max", "max\n");
  EXPECT_EQ(EffectiveMemoryLimit(leaf), INT64_MAX);
  root.Write("pod/memory.max", "4096\n");
  root.Write("pod/box/leaf/memory.max", "8192\n");
  EXPECT_EQ(EffectiveMemoryLimit(leaf), 4096);
}

}  // namespace
}  // namespace tollbox::executor::cgroups
