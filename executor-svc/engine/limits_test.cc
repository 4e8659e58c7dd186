// Each limit, reached with a bounded load on the real kernel.
#include "common/rpc/time.h"
#include "executor-svc/testing/sandbox_fixture.h"

namespace tollbox::executor {
namespace {

using enum job::v1::Limit;
using test::FailsWith;
using testing::HasSubstr;
using testing::IsEmpty;

job::v1::Job WithWallTime(const std::string& script, absl::Duration wall_time) {
  job::v1::Job job = Shell(script);
  *job.mutable_limits()->mutable_wall_time() = rpc::ToProto(wall_time);
  return job;
}

class Limits : public SandboxFixture {};
FOR_LAUNCHERS(Limits, LauncherKind::kNamespaces, LauncherKind::kNamespacesWithoutCgroups,
              LauncherKind::kZygote, LauncherKind::kZygoteWithoutCgroups, LauncherKind::kGvisor,
              LauncherKind::kGvisorWithoutCgroups);

TEST_P(Limits, WallTimeEndsEveryProcess) {
  const Sleeper sleeper;
  const Outcome outcome = Run(WithWallTime(
      absl::StrCat("trap '' TERM; setsid ", sleeper.command(), " & ", sleeper.command()),
      absl::Seconds(1)));
  EXPECT_EQ(outcome.limit_exceeded(), LIMIT_WALL_TIME);
  EXPECT_EQ(outcome.exit_code(), 124);
  EXPECT_EQ(outcome.standard_error(), "");
  EXPECT_GE(rpc::FromProto(outcome.wall_time()), absl::Seconds(1));
  EXPECT_THAT(sleeper.Find(), IsEmpty());
}

TEST_P(Limits, AJobThatTimesOutKeepsItsOutputAndArtifacts) {
  Outcome outcome;
  // A busy machine may need more than a second to start Python.
  for (int seconds = 1; seconds <= 16 && outcome.artifacts().empty(); seconds *= 4) {
    job::v1::Job job =
        WithWallTime(R"sh(python3 -c "print(1); open('a','w'); import time; time.sleep(99)")sh",
                     absl::Seconds(seconds));
    job.mutable_command()->add_artifact_paths("a");
    outcome = Run(job);
  }
  EXPECT_EQ(outcome.limit_exceeded(), LIMIT_WALL_TIME);
  EXPECT_EQ(outcome.standard_output(), "1\n");
  EXPECT_EQ(outcome.artifacts_size(), 1);
}

TEST_P(Limits, CpuTimeIsSummedOverProcesses) {
  job::v1::Job job = Shell("while :; do (for ((i = 0; i < 20000; i++)); do :; done); done");
  *job.mutable_limits()->mutable_cpu_time() = rpc::ToProto(absl::Milliseconds(300));
  const Outcome outcome = Run(job);
  EXPECT_EQ(outcome.limit_exceeded(), LIMIT_CPU);
  EXPECT_EQ(outcome.exit_code(), 137);
  EXPECT_GE(rpc::FromProto(outcome.cpu_time()), absl::Milliseconds(300));
}

TEST_P(Limits, MemoryStopsAHog) {
  // Without a cgroup, the hog is caught only if it is still there at the next look.
  const Outcome outcome =
      Run(Shell(cgroups_ ? R"sh(python3 -c "b'x'*(900<<20)")sh"
                         : R"sh(python3 -c "a = b'x'*(900<<20); import time; time.sleep(99)")sh"));
  EXPECT_EQ(outcome.limit_exceeded(), LIMIT_MEMORY);
  EXPECT_EQ(outcome.exit_code(), 137);
}

TEST_P(Limits, MemoryIsReportedEvenIfTheShellGoesOn) {
  job::v1::Job job =
      Shell(R"sh(python3 -c "a = b'x'*(150<<20); import time; time.sleep(99)"; :)sh");
  job.mutable_limits()->set_memory_bytes(48 << 20);
  const Outcome outcome = Run(job);
  EXPECT_EQ(outcome.limit_exceeded(), LIMIT_MEMORY);
  EXPECT_EQ(outcome.exit_code(), 137);
}

TEST_P(Limits, AKillForMemoryThatOthersUsedIsOurFault) {
  if (!cgroups_) GTEST_SKIP() << "It takes a cgroup to run out of memory safely.";
  // As if others held the rest, the job's own 512 MiB are not to be had.
  ASSERT_OK(cgroups::LimitMemory(cgroups_->layout(), 128 << 20));
  job::v1::Job job = Shell("dd if=/dev/zero of=/dev/null bs=200M count=1; :");
  EXPECT_THAT(TryRun(job), FailsWith(absl::StatusCode::kDataLoss, "within its limit"));
  EXPECT_EQ(metrics_.jobs[JobResult::kFault].Value(), 1);

  job.mutable_limits()->set_memory_bytes(32 << 20);
  EXPECT_EQ(Run(job).limit_exceeded(), LIMIT_MEMORY);
}

TEST_P(Limits, MemoryThatProcessesShareCountsOnce) {
  job::v1::Job job = Shell(
      R"sh(python3 -c "import os, time; a = b'x'*(40<<20); os.fork(); os.fork(); time.sleep(.2)")sh");
  job.mutable_limits()->set_memory_bytes(128 << 20);
  EXPECT_EQ(Run(job).exit_code(), 0);
}

TEST_P(Limits, FilesCountAsMemory) {
  job::v1::Job job = Shell("head -c 90M /dev/zero >big");
  job.mutable_limits()->set_memory_bytes(16 << 20);
  EXPECT_EQ(Run(job).limit_exceeded(), LIMIT_MEMORY);
  AddFile(job, "big", std::string((gvisor() ? 70 : 20) << 20, 'x'));
  EXPECT_THAT(TryRun(job), FailsWith(absl::StatusCode::kInvalidArgument, "memory limit"));
}

TEST_P(Limits, ProcessesAreCountedExactly) {
  // The shell is one, and `read` waits without making another.
  const auto with_children = [&](int children, const std::string& wait) {
    job::v1::Job job = Shell(absl::StrCat("mkfifo never; for i in {1..", children,
                                          "}; do sleep 99 & done; read -t ", wait, " <>never; :"));
    job.mutable_limits()->set_processes(8);
    return Run(job).limit_exceeded();
  };
  EXPECT_EQ(with_children(7, "0.1"), LIMIT_UNSPECIFIED);
  EXPECT_EQ(with_children(8, "99"), LIMIT_PROCESSES);
  EXPECT_EQ(with_children(200, "99"), LIMIT_PROCESSES);
}

TEST_P(Limits, DiskFillsInEachScratchFolder) {
  for (const char* folder : guest::kScratchFolders) {
    job::v1::Job job = Shell(absl::StrCat("head -c 3M /dev/zero >", folder, "/big"));
    job.mutable_limits()->set_disk_bytes(2 << 20);
    const Outcome outcome = Run(job);
    EXPECT_EQ(outcome.limit_exceeded(), LIMIT_DISK) << folder;
    EXPECT_THAT(outcome.standard_error(), HasSubstr("No space left"));
  }
}

TEST_P(Limits, FilesLargerThanTheDiskAreRefused) {
  job::v1::Job job = Shell("true");
  job.mutable_limits()->set_disk_bytes(1 << 20);
  AddFile(job, "big", std::string(2 << 20, 'x'));
  EXPECT_THAT(TryRun(job), FailsWith(absl::StatusCode::kInvalidArgument, "disk limit"));
}

TEST_P(Limits, LongOutputIsCutAndTheJobGoesOn) {
  const Outcome outcome = Run(Shell(R"sh(python3 -c "print('€'*500000)" && echo done >&2)sh"));
  EXPECT_EQ(outcome.exit_code(), 0);
  EXPECT_EQ(outcome.standard_output().size(), 1 << 20);
  EXPECT_TRUE(outcome.standard_output().ends_with("€\xe2"));
  EXPECT_TRUE(outcome.standard_output_truncated());
  EXPECT_EQ(outcome.standard_error(), "done\n");
  EXPECT_FALSE(outcome.standard_error_truncated());
}

TEST_P(Limits, EndlessOutputIsStopped) {
  const Outcome outcome = Run(Shell("yes"));
  EXPECT_EQ(outcome.limit_exceeded(), LIMIT_OUTPUT);
  EXPECT_EQ(outcome.standard_output().size(), 1 << 20);
  EXPECT_TRUE(outcome.standard_output_truncated());
}

TEST_P(Limits, OutputCountsBothStreamsToTheByte) {
  job::v1::Job job = Shell("printf 12345; printf 67890 >&2");
  job.mutable_limits()->set_output_bytes(10);
  EXPECT_EQ(Run(job).limit_exceeded(), LIMIT_UNSPECIFIED);
  job.mutable_limits()->set_output_bytes(9);
  const Outcome outcome = Run(job);
  EXPECT_EQ(outcome.limit_exceeded(), LIMIT_OUTPUT);
  EXPECT_EQ(outcome.standard_output().size() + outcome.standard_error().size(), 9);
}

}  // namespace
}  // namespace tollbox::executor
