// What a job must not see or leave, on the real kernel. Each test aims only at what it set up.
#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>

#include "common/files/files.h"
#include "common/process/privileges.h"
#include "executor-svc/launchers/bubblewrap/bubblewrap_launcher.h"
#include "executor-svc/testing/sandbox_fixture.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;
using test::Must;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

fs::path ProcFolder(pid_t pid) { return absl::StrCat("/proc/", pid); }

// The value on one line of /proc/PID/status.
std::string StatusOf(pid_t pid, const std::string& name) {
  const std::string status = Must(files::Read(ProcFolder(pid) / "status"));
  const size_t start = status.find("\n" + name + ":\t") + name.size() + 3;
  return status.substr(start, status.find('\n', start) - start);
}

// Leaves whatever the script starts running.
void RunIn(const Booted& booted, const std::string& script) {
  const job::v1::Job job = Shell(script);
  const Guest::ProcessId id = Must(booted.guest->Start(
      Must(StartFor(job.command(), booted.options)), Assignment{.limits = job.limits()}));
  EXPECT_EQ(Must(SyncWait(booted.guest->Read(id, {}))).outcome().exit_code(), 0);
}

class Isolation : public SandboxFixture {};
FOR_LAUNCHERS(Isolation, LauncherKind::kNamespaces, LauncherKind::kNamespacesWithoutCgroups,
              LauncherKind::kZygote, LauncherKind::kZygoteWithoutCgroups, GvisorKind(),
              LauncherKind::kNamespacesInOciImage, LauncherKind::kGvisorInOciImage);

TEST_P(Isolation, NoHostFile) {
  const test::TemporaryFolder folder;
  const fs::path secret = folder.Write("secret", "host secret");
  chmod(folder.path().c_str(), 0755);
  chmod(secret.c_str(), 0644);
  const Outcome outcome = Run(Shell("cat " + secret.string()));
  EXPECT_EQ(outcome.standard_output(), "");
  EXPECT_THAT(outcome.standard_error(), HasSubstr("No such file"));
  std::set<std::string> top;
  for (const auto& entry : fs::directory_iterator(images_->default_image().root))
    top.insert("/" + entry.path().filename().string());
  if (gvisor()) top.insert("/sys");
  EXPECT_EQ(
      OutputOf("echo /*; cat /etc/passwd; uname -n"),
      absl::StrCat(absl::StrJoin(top, " "), "\n",
                   Must(files::Read(images_->default_image().root / "etc/passwd")), "sandbox\n"));
}

TEST_P(Isolation, NoHostVariableOrDescriptor) {
  setenv("TOLLBOX_TEST_SECRET", "host secret", 1);
  const UniqueFd inheritable(dup(STDERR_FILENO));
  EXPECT_EQ(OutputOf("env | cut -d= -f1 | grep -viE '^(npm_config|pip)_|_proxy$' | sort | xargs"),
            "HOME LANG NODE_PATH OPENBLAS_NUM_THREADS PATH PWD PYTHONUNBUFFERED SHLVL USER "
            "XDG_CACHE_HOME _\n");
  EXPECT_THAT(Run(Shell("cat /proc/*/environ")).standard_output(),
              testing::AllOf(HasSubstr("HOME="), Not(HasSubstr("host secret"))));
  EXPECT_EQ(OutputOf("ls /proc/$$/fd; :"), "0\n1\n2\n");
  unsetenv("TOLLBOX_TEST_SECRET");
}

TEST_P(Isolation, NoLoopbackServerOfTheHostButItsOwnWorks) {
  const UniqueFd server(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  ASSERT_EQ(bind(server.get(), generic, size), 0);
  ASSERT_EQ(listen(server.get(), 1), 0);
  ASSERT_EQ(getsockname(server.get(), generic, &size), 0);
  const std::string port = absl::StrCat(ntohs(address.sin_port));

  EXPECT_THAT(Run(Shell("echo >/dev/tcp/127.0.0.1/" + port)).standard_error(),
              HasSubstr("Connection refused"));
  EXPECT_EQ(OutputOf(absl::StrCat("python3 -c \"import socket as s; a = ('localhost', ", port,
                                  "); l = s.create_server(a); s.create_connection(a); "
                                  "print(s.if_nameindex())\"")),
            "[(1, 'lo')]\n");
  pollfd connection = {.fd = server.get(), .events = POLLIN};
  EXPECT_EQ(poll(&connection, 1, 0), 0);
}

TEST_P(Isolation, NoOtherJob) {
  const Booted other = Boot();
  RunIn(other, "touch {/workspace,/tmp,/dev/shm}/mine; sleep 300 &");
  EXPECT_EQ(OutputOf("find /workspace /tmp /dev/shm -mindepth 1; ps -e -o comm=; :"),
            "init\nbash\nps\n");

  const Booted another = Boot();
  // Each of our two children is a bwrap, and each of theirs is in a sandbox. A zygote's
  // sandboxes come after one bwrap, the keeper and the zygote.
  const size_t first = zygote() ? 3 : 2;
  const std::vector<pid_t> below = Descendants(getpid());
  ASSERT_GE(below.size(), first + 2);
  for (const char* kind : {"cgroup", "ipc", "mnt", "net", "pid", "user", "uts"}) {
    std::set<fs::path> namespaces;
    for (const pid_t pid : {getpid(), below[first], below[first + 1]}) {
      std::error_code closed;
      // Only root may look into an init.
      const fs::path name = fs::read_symlink(ProcFolder(pid) / "ns" / kind, closed);
      if (closed && !process::IsRoot()) return;
      namespaces.insert(name);
    }
    EXPECT_EQ(namespaces.size(), 3) << kind;
  }
}

TEST_P(Isolation, NoWriteAccessToKernelSettingsOrTheImage) {
  // -writable asks with access(2), and writes nothing.
  EXPECT_EQ(OutputOf("test -f /proc/sys/kernel/hostname || echo absent; "
                     "find /proc/sys /proc/sysrq-trigger -writable 2>/dev/null; :"),
            "");
  EXPECT_EQ(
      OutputOf("find / /dev /dev/shm /usr/bin /etc/* /init /tmp /workspace -maxdepth 0 -writable"),
      "/dev/shm\n/tmp\n/workspace\n");
}

TEST_P(Isolation, NeverRootOnTheHostAndNoPrivileges) {
  const Booted booted = Boot();
  RunIn(booted, "sleep 300 &");
  const uid_t uid = process::IsRoot() ? kDefaultSandboxUid : getuid();
  const std::vector<pid_t> all = Descendants(getpid());
  ASSERT_GE(all.size(), 3);
  for (const pid_t pid : all) {
    EXPECT_EQ(StatusOf(pid, "Uid"), absl::StrJoin({uid, uid, uid, uid}, "\t"));
    EXPECT_EQ(StatusOf(pid, "NoNewPrivs"), "1");
    // gVisor has some, inside a user namespace of its own.
    if (!gvisor()) EXPECT_EQ(StatusOf(pid, "CapPrm"), "0000000000000000");
  }
  EXPECT_EQ(StatusOf(all.back(), "Seccomp"), "2");
  EXPECT_EQ(OutputOf("grep CapPrm /proc/self/status"), "CapPrm:\t0000000000000000\n");
}

TEST_P(Isolation, OnlyGvisorKeepsAJobFromTheHostsKernel) {
  const std::string host = Must(files::Read("/proc/sys/kernel/osrelease"));
  EXPECT_EQ(OutputOf("uname -r") != host, gvisor());
}

TEST_P(Isolation, CallsOutsideTheAllowListFail) {
  if (gvisor()) GTEST_SKIP() << "gVisor answers every call itself.";
  // The arguments are invalid, so that without the filter each call would fail in another way.
  EXPECT_EQ(OutputOf(R"(python3 - <<END
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
calls = dict(unshare=(272, 1), setns=(308, -1), mount=(165,), ptrace=(101, -1), bpf=(321, -1),
             keyctl=(250, -1), io_uring_setup=(425,), perf_event_open=(298,), clone3=(435,),
             clone_newuser=(56, 0x10000200), socket_packet=(41, 17, -1), close=(3, -1))
for name, arguments in calls.items():
    libc.syscall(*map(ctypes.c_long, (arguments + (0,) * 6)[:7]))
    if ctypes.get_errno() != errno.ENOSYS: print(name)
END)"),
            "close\n");
}

TEST_P(Isolation, TheInitIsOutOfReach) {
  EXPECT_EQ(OutputOf("kill -TERM 1; kill -HUP 1; (: </proc/1/mem) 2>/dev/null || echo closed"),
            "closed\n");
  // gVisor lets a job kill or stop its own init, which costs only that job.
  if (gvisor()) return;
  EXPECT_EQ(OutputOf("kill -KILL 1; kill -STOP 1; test -r /proc/1/fd || echo closed"), "closed\n");
}

TEST_P(Isolation, ASandboxThatDiesUnderAJobIsItsOutcome) {
  const Sleeper sleeper;
  job::v1::Job job = Shell((gvisor() ? "kill -KILL 1; exec " : "exec ") + sleeper.command());
  job.mutable_command()->add_artifact_paths("a");
  Pending pending = Start(job);
  if (!gvisor()) kill(std::stoi(StatusOf(sleeper.Await(), "PPid")), SIGKILL);
  const Outcome outcome = Must(pending.result.get());
  EXPECT_EQ(outcome.exit_code(), 137);
  EXPECT_THAT(outcome.missing_artifacts().at("a"), HasSubstr("sandbox ended"));
}

// The fixture checks for child processes and cgroups.
TEST_P(Isolation, NothingIsLeft) {
  const Sleeper sleeper;
  const size_t descriptors = OpenDescriptors();
  const std::string mounts = Must(files::Read("/proc/self/mountinfo"));
  for (int i = 0; i < 5; ++i) {
    ASSERT_EQ(OutputOf(absl::StrCat("ls -A /tmp /workspace; touch a /tmp/a; (setsid ",
                                    sleeper.command(), " &); until pgrep -x sleep >a; do :; done")),
              "/tmp:\n\n/workspace:\n");
    EXPECT_THAT(sleeper.Find(), IsEmpty());
    EXPECT_THAT(Descendants(getpid()), IsEmpty());
  }
  EXPECT_EQ(Must(files::Read("/proc/self/mountinfo")), mounts);
  EXPECT_EQ(OpenDescriptors(), descriptors);
}

}  // namespace
}  // namespace tollbox::executor
