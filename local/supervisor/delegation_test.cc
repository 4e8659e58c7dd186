#include "local/supervisor/delegation.h"

#include "common/files/files.h"
#include "common/testing/support.h"

namespace tollbox::local {
namespace {

// Plain files stand in for the kernel's.
TEST(StepAsideInCgroup, MovesOnlyWhenAloneInAGroupWithMemory) {
  const test::TemporaryFolder mount;
  const auto moves = [&](const char* members, const char* controllers) {
    std::filesystem::create_directory(mount.path() / "box");
    mount.Write("box/cgroup.procs", members);
    mount.Write("box/cgroup.controllers", controllers);
    return StepAsideInCgroup(7, mount.path() / "box");
  };
  EXPECT_FALSE(moves("6\n7\n", "memory pids\n"));
  EXPECT_FALSE(moves("7\n", "\n"));
  EXPECT_FALSE(std::filesystem::exists(mount.path() / "box/main"));

  EXPECT_TRUE(moves("7\n", "cpu memory pids\n"));
  EXPECT_EQ(test::Must(files::Read(mount.path() / "box/main/cgroup.procs")), "7");
}

TEST(StepAsideInCgroup, LeavesAGroupOfSystemdsAlone) {
  const test::TemporaryFolder mount;
  std::filesystem::create_directory(mount.path() / "a.slice");
  mount.Write("a.slice/cgroup.procs", "7\n");
  mount.Write("a.slice/cgroup.controllers", "cpu memory pids\n");
  EXPECT_FALSE(StepAsideInCgroup(7, mount.path() / "a.slice"));
  EXPECT_FALSE(std::filesystem::exists(mount.path() / "a.slice/main"));
}

TEST(MayLeaveCgroup, OnlyAScopeWithNoMemoryLimit) {
  const test::TemporaryFolder mount;
  const auto may_leave = [&](const std::string& name, const char* limit) {
    std::filesystem::create_directory(mount.path() / name);
    mount.Write(name + "/memory.max", limit);
    return MayLeaveCgroup(mount.path() / name);
  };
  EXPECT_TRUE(may_leave("session-1.scope", "max\n"));
  EXPECT_FALSE(may_leave("capped.scope", "1073741824\n"));
  EXPECT_FALSE(may_leave("tollbox.service", "max\n"));
  EXPECT_FALSE(may_leave("container", "max\n"));
}

}  // namespace
}  // namespace tollbox::local
