#include "common/process/systemd.h"

#include <sys/xattr.h>
#include <unistd.h>

#include "common/process/privileges.h"
#include "common/testing/support.h"

namespace tollbox::process {
namespace {

// Plain folders stand in for the kernel's.
TEST(SystemdOwns, EveryGroupButThoseInADelegatedUnit) {
  if (!IsRoot()) GTEST_SKIP() << "only root can make a folder that is root's";
  const test::TemporaryFolder mount;
  const std::filesystem::path slice = mount.path() / "system.slice", unit = slice / "a.service";
  std::filesystem::create_directories(unit / "main");
  EXPECT_FALSE(SystemdOwns(mount.path() / "docker/box"));
  for (const auto& group : {slice, unit, unit / "main"}) EXPECT_TRUE(SystemdOwns(group)) << group;

  ASSERT_EQ(chown(unit.c_str(), kNobody, kNobody), 0);
  EXPECT_FALSE(SystemdOwns(unit / "main"));
  EXPECT_TRUE(SystemdOwns(unit / "app.slice"));

  ASSERT_EQ(chown(unit.c_str(), 0, 0), 0);
  if (setxattr(unit.c_str(), "user.delegate", "1", 1, 0) != 0) {
    GTEST_SKIP() << "the temporary folder has no extended attributes";
  }
  EXPECT_FALSE(SystemdOwns(unit));
  EXPECT_TRUE(SystemdOwns(slice));
}

}  // namespace
}  // namespace tollbox::process
