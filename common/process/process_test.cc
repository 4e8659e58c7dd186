#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "common/files/files.h"
#include "common/process/child.h"
#include "common/process/privileges.h"
#include "common/testing/support.h"

namespace tollbox::process {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;

Command Shell(const std::string& script) { return {.argv = {"/bin/sh", "-c", script}}; }
Command Sleeper() { return {.argv = {"/bin/sleep", "60"}}; }

std::string OutputOf(Command command) {
  const test::TemporaryFolder folder;
  const fs::path path = folder.Write("output", "");
  const UniqueFd output(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  command.descriptors[1] = output.get();
  Must(Child::Start(command)).Wait();
  return Must(files::Read(path));
}

TEST(Child, GetsOnlyTheGivenEnvironmentAndFolder) {
  EXPECT_EQ(OutputOf({.argv = {"/usr/bin/env"}, .environment = {"A=b c"}}), "A=b c\n");
  EXPECT_EQ(OutputOf({.argv = {"/bin/pwd"}, .working_directory = "/proc"}), "/proc\n");
}

TEST(Child, GetsOnlyTheGivenDescriptorsEvenWhenTheyCross) {
  const test::TemporaryFolder folder;
  const UniqueFd a(open(folder.Write("a", "A").c_str(), O_RDONLY));
  const UniqueFd b(open(folder.Write("b", "B").c_str(), O_RDONLY));
  const UniqueFd other(open(folder.Write("other", "leaked").c_str(), O_RDONLY));
  Command command =
      Shell(absl::StrFormat("cat /dev/fd/%d /dev/fd/%d /dev/fd/%d", a.get(), b.get(), other.get()));
  command.descriptors = {{a.get(), b.get()}, {b.get(), a.get()}};
  EXPECT_EQ(OutputOf(command), "BA");
}

TEST(Child, SaysWhyItCouldNotStart) {
  EXPECT_THAT(Child::Start({.argv = {"/no/such"}}),
              FailsWith(absl::StatusCode::kNotFound, "/no/such: cannot execute"));
  EXPECT_THAT(Child::Start({.argv = {"/bin/pwd"}, .working_directory = "/no/such"}),
              FailsWith(absl::StatusCode::kNotFound, "working directory"));
}

TEST(Child, ReportsCodesAndSignals) {
  EXPECT_EQ(Must(Child::Start(Shell("exit 3"))).Wait().ToString(), "exit code 3");

  const auto handler = signal(SIGTERM, SIG_IGN);
  Child child = Must(Child::Start(Sleeper()));
  signal(SIGTERM, handler);
  EXPECT_FALSE(child.WaitFor(absl::Milliseconds(5)).has_value());
  child.Signal(SIGTERM);
  EXPECT_EQ(child.WaitFor(absl::Seconds(30)).value().code, 128 + SIGTERM);
  EXPECT_EQ(child.Wait().signal, SIGTERM);
}

TEST(Child, DiesWithItsOwner) {
  Command command = Sleeper();
  command.own_session = true;
  Child child = Must(Child::Start(command));
  const pid_t first = child.pid();
  EXPECT_EQ(getsid(first), first);
  child = Must(Child::Start(Sleeper()));
  EXPECT_EQ(kill(first, 0), -1);
}

TEST(Child, IsSignalledWhenTheStartingThreadEnds) {
  Command command = Sleeper();
  command.parent_death_signal = SIGUSR1;
  command.unprivileged = Unprivileged{};
  std::optional<Child> child;
  std::thread([&] { child = Must(Child::Start(command)); }).join();
  EXPECT_EQ(child->Wait().signal, SIGUSR1);
}

class Privileges : public testing::Test {
 protected:
  void SetUp() override {
    if (!IsRoot()) GTEST_SKIP() << "Only root has privileges to drop.";
    fs::create_directories(top_ / "closed/data/inner");
    for (const char* file : {"secret", "closed/file", "closed/data/inner/deep"}) {
      chmod(folder_.Write(file, file).c_str(), 0644);
    }
    fs::create_symlink("closed/../closed/file", top_ / "link");
    for (const char* closed : {"", "closed", "closed/data/inner"}) {
      chmod((top_ / closed).c_str(), 0700);
    }
    ASSERT_EQ(chown((top_ / "closed/data").c_str(), kNobody, kNobody), 0);
  }

  test::TemporaryFolder folder_;
  const fs::path top_ = folder_.path();
};

TEST_F(Privileges, ChildReachesNamedPathsAndNothingBesideThem) {
  Command command =
      Shell("id -u; id -G; cat ../../link inner/deep ../../secret; echo written > new");
  command.working_directory = top_ / "closed/data";
  command.unprivileged = {
      .reachable = {top_ / "link", top_ / "closed/data", top_ / "closed/data/inner/deep"}};
  EXPECT_EQ(OutputOf(command), "65534\n65534\nclosed/fileclosed/data/inner/deep");

  EXPECT_EQ(Must(files::Read(top_ / "closed/data/new")), "written\n");
  EXPECT_EQ(fs::status(top_).permissions(), fs::perms::owner_all);
  EXPECT_TRUE(fs::exists(top_ / "secret"));
}

TEST_F(Privileges, ThisProcessCannotGoBack) {
  const auto drop_and_check = [&] {
    prctl(PR_SET_PDEATHSIG, SIGUSR1);
    if (!DropPrivileges({.reachable = {top_ / "link"}}).ok()) return 1;
    if (getuid() != kNobody || setuid(0) == 0) return 2;
    if (!files::Read(top_ / "link").ok() || files::Read(top_ / "secret").ok()) return 3;
    int death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    return death_signal == SIGUSR1 ? 0 : 4;
  };
  EXPECT_EXIT(_exit(drop_and_check()), testing::ExitedWithCode(0), "");
}

TEST_F(Privileges, RefusesRootAndMissingPaths) {
  EXPECT_THAT(PrivilegeDrop::Plan({.uid = 0}),
              FailsWith(absl::StatusCode::kInvalidArgument, "uid or gid 0"));
  EXPECT_THAT(PrivilegeDrop::Plan({.reachable = {top_ / "missing"}}),
              FailsWith(absl::StatusCode::kNotFound, "missing"));
}

}  // namespace
}  // namespace tollbox::process
