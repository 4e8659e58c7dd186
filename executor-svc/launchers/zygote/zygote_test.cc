// What is particular to a job that is forked and never executed.
#include <absl/cleanup/cleanup.h>
#include <absl/synchronization/notification.h>

#include <csignal>
#include <set>
#include <thread>

#include "common/files/files.h"
#include "common/rpc/time.h"
#include "executor-svc/launchers/namespaces/namespaces_launcher.h"
#include "executor-svc/launchers/zygote/zygote_launcher.h"
#include "executor-svc/testing/sandbox_fixture.h"
#include "libs/json/json.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;
using enum job::v1::Limit;
using test::FailsWith;
using test::Must;
using testing::HasSubstr;

// A job of the Python route that steps past its filter, as any caller can.
job::v1::Job Python(const std::string& code) {
  job::v1::Job job = Code(job::v1::RUNTIME_PYTHON_ROUTE,
                          "random._os.sys.modules['builtins'].exec(input_data, {})");
  job.mutable_command()->set_standard_input(json::Write("import os, sys\n" + code));
  return job;
}

std::string ProcessName(pid_t pid) {
  const std::string line = files::Read(absl::StrCat("/proc/", pid, "/comm")).value_or("");
  return line.substr(0, line.find('\n'));
}

pid_t FindProcess(const std::string& name) {
  for (const pid_t pid : Descendants(getpid())) {
    if (ProcessName(pid) == name) return pid;
  }
  throw std::runtime_error("there is no " + name);
}

class Zygotes : public SandboxFixture {
 protected:
  std::string Printed(const std::string& code) {
    const Outcome outcome = Run(Python(code));
    EXPECT_EQ(outcome.exit_code(), 0) << code << "\n" << outcome.standard_error();
    return outcome.standard_output();
  }

  // As the executor's main does.
  void UseBoth(const fs::path& libexec, ZygoteLifetime lifetime = {}) {
    executor_.reset();
    guests_.Drain();
    const LauncherOptions options = {.libexec = libexec, .cgroups = cgroups_.get()};
    std::vector<std::unique_ptr<Launcher>> both;
    both.push_back(NewNamespacesLauncher(options));
    both.push_back(NewZygoteLauncher(options, lifetime));
    launchers_.emplace(std::move(both));
    Restart({.slots = 4, .queue = 64});
  }

  // While it lasts, so does the zygote.
  Booted Sibling() {
    const Shape shape = Shape::For(Python(""), *Must(launchers_->Find(kZygote)),
                                   images_->default_image(), /*network=*/false);
    return Must(Booted::Start(shape, nullptr, guests_));
  }
};
FOR_LAUNCHERS(Zygotes, LauncherKind::kZygote, LauncherKind::kZygoteWithoutCgroups);

TEST_P(Zygotes, AForkedJobHasTheWallsOfAnExecutedOne) {
  const std::string survey = R"(
import ctypes, resource, signal, socket
print(os.getpid(), os.getppid(), os.getsid(0), os.getresuid(), os.getcwd(), os.umask(0), sys.argv)
print(sorted(os.environ.items()), socket.gethostname(), socket.if_nameindex())
print([line for line in open('/proc/self/status')
       if line.startswith(('Name', 'Cap', 'NoNew', 'Seccomp', 'SigB', 'SigI', 'Threads'))
       and not line.startswith('CapBnd')])
print([resource.getrlimit(limit) for limit in range(16)], open('/proc/self/oom_score_adj').read())
print([p for p in os.listdir('/proc') if p.isdigit()], open('/proc/self/cgroup').read())
print([os.readlink(f'/proc/self/fd/{fd}').split(':')[0] for fd in range(4096)
       if os.path.exists(f'/proc/self/fd/{fd}')])
print(sorted(os.listdir('/dev')), os.access('/proc/1/fd', os.R_OK), os.ttyname(os.openpty()[1]))
for path in ('/', '/init', '/dev', '/dev/shm', '/tmp', '/workspace', '/proc/sys/kernel/hostname'):
    print(path, os.statvfs(path).f_flag & (os.ST_RDONLY | os.ST_NOSUID), os.access(path, os.W_OK))
print([line for line in open('/proc/self/maps') if line.split()[1] in ('rw-s', 'rwxs')])
libc = ctypes.CDLL(None, use_errno=True)
print(libc.unshare(1), ctypes.get_errno()))";
  const std::string forked = Printed(survey);
  EXPECT_THAT(forked, testing::StartsWith("2 1 2 "));
  // Apart, since bubblewrap leaves in the bounding set those that are newer than its headers.
  EXPECT_THAT(Printed("print(open('/proc/self/status').read())"),
              HasSubstr("CapBnd:\t0000000000000000"));
  EXPECT_THAT(forked, HasSubstr("['pipe', 'pipe', '/dev/null', 'pipe', '/dev/null']"));

  std::vector<std::unique_ptr<Launcher>> plain;
  plain.push_back(
      NewNamespacesLauncher({.libexec = BuildFolder() / "libexec", .cgroups = cgroups_.get()}));
  executor_.reset();
  launchers_.emplace(std::move(plain));
  Restart({});
  EXPECT_EQ(forked, Printed(survey));
}

TEST_P(Zygotes, NothingOfOneJobReachesTheNext) {
  const Booted sibling = Sibling();
  const std::string look = R"(
import math, socket
print(math.pi, 'MARK' in os.environ, open('/proc/sysvipc/shm').read().count('\n'),
      [os.listdir('/home/user') + os.listdir(folder) for folder in ('/workspace', '/tmp', '/dev/shm', '/dev/pts')])
socket.socket(socket.AF_UNIX).bind('\0mark')
)";
  const std::string fresh = "3.141592653589793 False 1 [[], [], [], ['ptmx']]\n";
  EXPECT_EQ(Printed(look + R"(
import ctypes
math.pi, os.environ['MARK'] = 3, 'a secret of ' + 'the first job'
ctypes.CDLL(None).shmget(7, 4096, 0o1600)
for folder in ('/workspace', '/home/user', '/tmp', '/dev/shm'): open(folder + '/mark', 'w'))"),
            fresh);
  EXPECT_EQ(Printed(look), fresh);

  // The second search shows that a search can succeed.
  EXPECT_EQ(Printed(R"(
import re
memory = open('/proc/self/mem', 'rb', 0)
spans = [[int(n, 16) for n in line.split()[0].split('-')]
         for line in open('/proc/self/maps') if ' rw' in line]
pages = [os.pread(memory.fileno(), end - start, start) for start, end in spans]
for text in (rb'the firs[t] job', rb'modules are loade[d]'):
    print(any(re.search(text, page) for page in pages)))"),
            "False\nTrue\n");
}

TEST_P(Zygotes, SiblingsShareAHashSeedButNoRandomValue) {
  const Booted sibling = Sibling();
  std::set<std::string> hashes, values;
  for (int i = 0; i < 3; ++i) {
    const std::vector<std::string> words = absl::StrSplit(Printed(R"(
import _ssl, random
print(hash('a'), random.random(), os.urandom(8).hex(), _ssl.RAND_bytes(8).hex(), end=''))"),
                                                          ' ');
    hashes.insert(words.at(0));
    values.insert(words.begin() + 1, words.end());
  }
  EXPECT_EQ(hashes.size(), 1);
  EXPECT_EQ(values.size(), 9);
}

TEST_P(Zygotes, LimitsHoldAForkedJob) {
  const Booted sibling = Sibling();
  const auto limit_of = [&](const std::string& code) {
    job::v1::Job job = Python("import time\n" + code);
    job.mutable_limits()->set_memory_bytes(48 << 20);
    job.mutable_limits()->set_processes(4);
    job.mutable_limits()->set_disk_bytes(1 << 20);
    return Run(job).limit_exceeded();
  };
  EXPECT_EQ(limit_of("a = b'x' * (99 << 20); time.sleep(99)"), LIMIT_MEMORY);
  EXPECT_EQ(limit_of("for _ in range(4): os.fork() or time.sleep(99)\ntime.sleep(99)"),
            LIMIT_PROCESSES);
  EXPECT_EQ(limit_of("for _ in range(3): os.fork() or time.sleep(99)"), LIMIT_UNSPECIFIED);
  EXPECT_EQ(limit_of("open('big', 'wb').write(b'x' * (2 << 20))"), LIMIT_DISK);

  job::v1::Job busy = Python("while True: pass");
  *busy.mutable_limits()->mutable_cpu_time() = rpc::ToProto(absl::Milliseconds(50));
  EXPECT_EQ(Run(busy).limit_exceeded(), LIMIT_CPU);
  // PID 1 would be spared this.
  EXPECT_EQ(Run(Python("os.kill(os.getpid(), 15)")).exit_code(), 128 + SIGTERM);
}

TEST_P(Zygotes, OneIsReplacedByCountAndByAge) {
  for (const ZygoteLifetime lifetime :
       {ZygoteLifetime{.sandboxes = 1}, ZygoteLifetime{.age = absl::ZeroDuration()}}) {
    UseBoth(BuildFolder() / "libexec", lifetime);
    StagedJob staged = Must(SyncWait(StagedJob::Stage(Sibling(), Python("print(hash('a'))"))));
    const std::string younger = Printed("print(hash('a'))");
    const Outcome older = Must(SyncWait(staged.Run({})));
    EXPECT_EQ(older.exit_code(), 0);
    EXPECT_NE(older.standard_output(), younger);
  }
}

TEST_P(Zygotes, OneOutlastsAPoolThatRunsDry) {
  absl::Notification may_refill;
  const auto boot = [&, taker = std::this_thread::get_id()](const Shape&) {
    if (std::this_thread::get_id() != taker) may_refill.WaitForNotification();
    return Sibling();
  };
  const auto zygotes = [] {
    return std::ranges::count(Descendants(getpid()), "zygote", ProcessName);
  };
  {
    Pool pool(2, boot, metrics_);
    const absl::Cleanup release = [&] { may_refill.Notify(); };
    ASSERT_OK(pool.Take({}));
    guests_.Drain();
    EXPECT_EQ(zygotes(), 1);
  }
  guests_.Drain();
  EXPECT_EQ(zygotes(), 0);
}

TEST_P(Zygotes, ItsDeathHarmsNoJob) {
  const Sleeper sleeper;
  Pending running = Start(Python(absl::StrCat("os.system('", sleeper.command(), "'); print(1)")));
  const pid_t sleep = sleeper.Await();
  const pid_t zygote = FindProcess("zygote");
  kill(zygote, SIGKILL);
  ASSERT_TRUE(Eventually([&] { return !fs::exists(absl::StrCat("/proc/", zygote)); }));
  EXPECT_EQ(Printed("print(2)"), "2\n");
  kill(sleep, SIGKILL);
  EXPECT_EQ(Must(running.result.get()).standard_output(), "1\n");
  EXPECT_EQ(metrics_.jobs[JobResult::kFault].Value(), 0);
}

TEST_P(Zygotes, AJobLostWithTheKeeperHasNoOutcomeToCharge) {
  const Sleeper sleeper;
  Pending running = Start(Python(absl::StrCat("os.system('", sleeper.command(), "')")));
  sleeper.Await();
  kill(FindProcess("zygote-keeper"), SIGKILL);
  EXPECT_THAT(running.result.get(), FailsWith(absl::StatusCode::kUnavailable, "zygote"));
  EXPECT_EQ(Printed("print(2)"), "2\n");
}

TEST_P(Zygotes, ItServesOnlyThePythonRouteAndOnlyWhileItWorks) {
  UseBoth(BuildFolder() / "libexec");
  ASSERT_OK(executor_->CheckHealth());
  EXPECT_EQ(Run(Python("")).isolation().launcher(), "zygote");
  EXPECT_EQ(Run(Shell("true")).isolation().launcher(), "namespaces");
  job::v1::Job strict = Python("");
  strict.mutable_command()->set_require_gvisor(true);
  EXPECT_THAT(TryRun(strict), FailsWith(absl::StatusCode::kUnavailable, "gvisor"));

  const test::TemporaryFolder libexec;
  fs::create_symlink(BuildFolder() / "libexec/bwrap", libexec.path() / "bwrap");
  fs::copy(BuildFolder() / "libexec/tollbox-init", libexec.path());
  UseBoth(libexec.path());
  ASSERT_OK(executor_->CheckHealth());
  EXPECT_EQ(Run(Python("")).isolation().launcher(), "namespaces");
  EXPECT_THAT(executor_->Describe({}).launchers(2).problem(), HasSubstr("zygote.so is missing"));
}

}  // namespace
}  // namespace tollbox::executor
