// Many jobs of every kind, and then a search for anything that they left.
#include <sys/stat.h>

#include <cstdlib>
#include <thread>

#include "common/files/files.h"
#include "common/rpc/time.h"
#include "executor-svc/launchers/bubblewrap/bubblewrap_launcher.h"
#include "executor-svc/testing/session_fixture.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;
using enum job::v1::Limit;
using test::Must;

struct Kind {
  job::v1::Job job;
  job::v1::Limit limit = LIMIT_UNSPECIFIED;
  bool cancelled = false;
};

std::vector<Kind> Kinds() {
  std::vector<Kind> kinds;
  const auto add = [&](job::v1::Job job, job::v1::Limit limit = LIMIT_UNSPECIFIED) {
    return kinds.emplace_back(std::move(job), limit).job.mutable_limits();
  };
  add(Shell("setsid sleep 300 & echo hi >/tmp/a"));
  add(Shell("curl -s $http_proxy; exec 9<>/dev/tcp/127.0.0.1/3128; sleep 300 &"));
  add(Code(job::v1::RUNTIME_PYTHON, "open('a', 'w')"));
  job::v1::Job route = Code(job::v1::RUNTIME_PYTHON_ROUTE, "result = 1");
  route.mutable_command()->set_standard_input("null");
  add(route);
  add(Code(job::v1::RUNTIME_NODE, "fs.promises.readdir('.')"));
  *add(Shell("setsid sleep 300 & sleep 300"), LIMIT_WALL_TIME)->mutable_wall_time() =
      rpc::ToProto(absl::Milliseconds(50));
  *add(Shell("while :; do :; done"), LIMIT_CPU)->mutable_cpu_time() =
      rpc::ToProto(absl::Milliseconds(20));
  add(Shell("dd if=/dev/zero bs=99M count=1 | sleep 300"), LIMIT_MEMORY)
      ->set_memory_bytes(16 << 20);
  add(Shell("for i in {1..9}; do sleep 300 & done; wait"), LIMIT_PROCESSES)->set_processes(4);
  add(Shell("head -c 2M /dev/zero >a"), LIMIT_DISK)->set_disk_bytes(1 << 20);
  add(Shell("yes"), LIMIT_OUTPUT)->set_output_bytes(1 << 16);
  kinds.push_back({.job = Shell("sleep 300"), .cancelled = true});
  return kinds;
}

size_t Threads() { return std::distance(fs::directory_iterator("/proc/self/task"), {}); }

class Leaks : public SandboxFixture {
 protected:
  void RunOne(const Kind& kind) {
    Pending pending = Start(kind.job);
    if (kind.cancelled) {
      pending.result.wait_for(std::chrono::milliseconds(100));
      pending.stop.request_stop();
      EXPECT_THAT(pending.result.get(), test::FailsWith(absl::StatusCode::kCancelled, ""));
      return;
    }
    const absl::StatusOr<Outcome> outcome = pending.result.get();
    ASSERT_OK(outcome);
    EXPECT_EQ(outcome->limit_exceeded(), kind.limit) << kind.job.command().DebugString();
    EXPECT_EQ(outcome->exit_code() == 0, kind.limit == LIMIT_UNSPECIFIED);
  }

  void RunMixed(size_t count) {
    const std::vector<std::string> hosts = {"listed.invalid"};
    Restart({.slots = 3, .queue = 8, .pool = 11}, {.hosts = Must(egress::AllowList::Parse(hosts))});
    const std::vector<Kind> kinds = Kinds();
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      for (size_t i = next++; i < count; i = next++) RunOne(kinds[i % kinds.size()]);
    };
    const std::jthread first(work), second(work), third(work);
  }
};
FOR_LAUNCHERS(Leaks, LauncherKind::kNamespaces, LauncherKind::kNamespacesWithoutCgroups,
              LauncherKind::kZygote, GvisorKind());

TEST_P(Leaks, NoneAfterMixedJobs) {
  // Some threads and descriptors are made once, on first use.
  RunMixed(2);
  ExpectNothingLeft();
  const size_t descriptors = OpenDescriptors(), threads = Threads();
  const std::string mounts = Must(files::Read("/proc/self/mountinfo"));
  const auto files_of_sandboxes = [] {
    std::vector<fs::path> found;
    std::error_code error;
    for (const char* folder : {"/tmp", "/var/tmp", "/run", "/dev/shm"}) {
      for (const auto& entry : fs::directory_iterator(folder, error)) {
        const fs::path& path = entry.path();
        struct stat info{};
        if (lstat(path.c_str(), &info) == 0 && info.st_uid == kDefaultSandboxUid)
          found.push_back(path);
      }
    }
    return found;
  };
  const std::vector<fs::path> files = files_of_sandboxes();

  // Two thousand in all, for a user who has cgroups.
  const bool long_run = getenv("TOLLBOX_TEST_LONG") != nullptr;
  RunMixed(long_run ? (gvisor() ? 290 : 570) : 24);

  ExpectNothingLeft();
  EXPECT_EQ(OpenDescriptors(), descriptors);
  EXPECT_TRUE(Eventually([&] { return Threads() <= threads; }));
  EXPECT_EQ(Must(files::Read("/proc/self/mountinfo")), mounts);
  EXPECT_EQ(files_of_sandboxes(), files);
}

using SessionLeaks = SessionFixture;
FOR_LAUNCHERS(SessionLeaks, LauncherKind::kNamespaces, GvisorKind());

TEST_P(SessionLeaks, NoneAfterSessionsThatEndWhileParked) {
  ExpectNothingLeft();
  const size_t descriptors = OpenDescriptors(), threads = Threads();
  Restart({.sessions = 1});
  for (int i = 0; i < 4; ++i) {
    OpenAndRun(std::to_string(i));
    job::v1::Job terminal = Shell("setsid sleep 300 & cat");
    terminal.mutable_command()->mutable_terminal();
    EXPECT_OK(Begin(terminal, /*background=*/true));
    EXPECT_OK(SyncWait(service_->MeasureFiles(Addressed<sandbox::v1::MeasureFilesRequest>())));
    Renew(sandbox::v1::MODE_PARKED);
  }
  ExpectNothingLeft();
  EXPECT_EQ(OpenDescriptors(), descriptors);
  EXPECT_TRUE(Eventually([&] { return Threads() <= threads; }));
}

}  // namespace
}  // namespace tollbox::executor
