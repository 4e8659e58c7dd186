#include "local/supervisor/delegation.h"

#include "common/files/files.h"
#include "common/testing/support.h"

namespace tollbox::local {
namespace {

// Plain files stand in for the kernel's.
TEST(StepAsideInCgroup, MovesOnlyWhenAloneInAUnifiedGroupWithMemory) {
  const test::TemporaryFolder mount;
  const auto moves = [&](const char* membership, const char* members, const char* controllers) {
    std::filesystem::create_directory(mount.path() / "box");
    mount.Write("box/cgroup.procs", members);
    mount.Write("box/cgroup.controllers", controllers);
    return StepAsideInCgroup(7, membership, mount.path());
  };
  EXPECT_FALSE(moves("0::/box\n", "6\n7\n", "memory pids\n"));
  EXPECT_FALSE(moves("0::/box\n", "7\n", "\n"));
  EXPECT_FALSE(moves("4:memory:/box\n0::/box\n", "7\n", "memory pids\n"));
  EXPECT_FALSE(std::filesystem::exists(mount.path() / "box/main"));

  EXPECT_TRUE(moves("0::/box\n", "7\n", "cpu memory pids\n"));
  EXPECT_EQ(test::Must(files::Read(mount.path() / "box/main/cgroup.procs")), "7");
}

TEST(StepAsideInCgroup, LeavesAGroupOfSystemdsAlone) {
  const test::TemporaryFolder mount;
  std::filesystem::create_directory(mount.path() / "a.slice");
  mount.Write("a.slice/cgroup.procs", "7\n");
  mount.Write("a.slice/cgroup.controllers", "cpu memory pids\n");
  EXPECT_FALSE(StepAsideInCgroup(7, "0::/a.slice\n", mount.path()));
  EXPECT_FALSE(std::filesystem::exists(mount.path() / "a.slice/main"));
}

}  // namespace
}  // namespace tollbox::local
