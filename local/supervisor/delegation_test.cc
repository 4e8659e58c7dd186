#include "local/supervisor/delegation.h"

#include "common/files/files.h"
#include "common/testing/support.h"

namespace tollbox::local {
namespace {

// Plain files stand in for the kernel's.
TEST(StepAsideInCgroup, MovesOnlyWhenAloneInAUnifiedGroupWithMemory) {
  const test::TemporaryFolder mount;
  const auto moves = [&](const char* membership, const char* members, const char* controllers) {
    std::filesystem::create_directory(mount.path() / "a.service");
    mount.Write("a.service/cgroup.procs", members);
    mount.Write("a.service/cgroup.controllers", controllers);
    return StepAsideInCgroup(7, membership, mount.path());
  };
  EXPECT_FALSE(moves("0::/a.service\n", "6\n7\n", "memory pids\n"));
  EXPECT_FALSE(moves("0::/a.service\n", "7\n", "\n"));
  EXPECT_FALSE(moves("4:memory:/a.service\n0::/a.service\n", "7\n", "memory pids\n"));
  EXPECT_FALSE(std::filesystem::exists(mount.path() / "a.service/main"));

  EXPECT_TRUE(moves("0::/a.service\n", "7\n", "cpu memory pids\n"));
  EXPECT_EQ(test::Must(files::Read(mount.path() / "a.service/main/cgroup.procs")), "7");
}

}  // namespace
}  // namespace tollbox::local
