#include "common/process/child.h"

#include <absl/log/absl_check.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

namespace tollbox::process {
namespace {

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// All that the child needs, made beforehand. It borrows our memory until it executes, while our
// other threads go on, so it changes nothing there but this.
struct Launch {
  [[noreturn]] void Run();
  const char* Prepare();
  bool MapDescriptors();

  const Command& command;
  std::vector<char*> argv = Pointers(command.argv);
  std::vector<char*> environment = Pointers(command.environment);
  std::map<int, int> descriptors = command.descriptors;
  std::optional<PrivilegeDrop> drop;
  pid_t parent = getpid();
  // Left by a child that could not execute.
  const char* failed_step = nullptr;
  int error = 0;
};

bool Launch::MapDescriptors() {
  // Move everything out of the way first, since a target may be another's source.
  const int spare = descriptors.rbegin()->first + 1;
  for (auto& [target, source] : descriptors) {
    source = fcntl(source, F_DUPFD_CLOEXEC, spare);
    if (source < 0) return false;
  }
  constexpr int kCloseOnExec = 1 << 2;
  if (syscall(SYS_close_range, 0, ~0U, kCloseOnExec) != 0) return false;
  return std::ranges::all_of(descriptors,
                             [](const auto& pair) { return dup2(pair.second, pair.first) >= 0; });
}

const char* Launch::Prepare() {
  for (const int cgroup : command.cgroups) {
    if (write(cgroup, "0", 1) != 1) return "join its cgroup";
  }
  if (command.own_session && setsid() < 0) return "start a session";
  if (!MapDescriptors()) return "pass on descriptors";
  if (const char* failure = drop ? drop->Apply() : nullptr) return failure;
  if (!command.working_directory.empty() && chdir(command.working_directory.c_str()) != 0) {
    return "enter its working directory";
  }
  // This follows the change of user, which would clear it.
  if (command.parent_death_signal != 0) {
    if (prctl(PR_SET_PDEATHSIG, command.parent_death_signal) != 0) return "set its death signal";
    if (getppid() != parent) _exit(127);
  }
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  return nullptr;
}

void Launch::Run() {
  const char* step = Prepare();
  if (step == nullptr) execve(argv[0], argv.data(), environment.data());
  failed_step = step != nullptr ? step : "execute it";
  error = errno;
  _exit(127);
}

// Returns once the child has executed or failed. A true fork would copy our page tables, and then
// make us fault on each page that we write. A child that changes its user marks our memory as not
// dumpable. That must stay, since it keeps that user from tracing a child that still shares it.
[[gnu::noinline]] pid_t Fork(Launch& launch) {
  // None of our signal handlers may run in the child.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn cannot join a cgroup or change user.
  const pid_t pid = vfork();
  if (pid == 0) launch.Run();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pid;
}

}  // namespace

std::vector<std::string> CurrentEnvironment() {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  return variables;
}

std::string Exit::ToString() const {
  return signal != 0 ? absl::StrCat("signal ", signal) : absl::StrCat("exit code ", code);
}

absl::StatusOr<Child> Child::Start(const Command& command) {
  if (command.argv.empty()) return absl::InvalidArgumentError("a command needs a program");
  const auto cannot = [&](int error, const char* step) {
    return absl::ErrnoToStatus(error,
                               absl::StrCat("starting ", command.argv[0], ": cannot ", step));
  };

  Launch launch{.command = command};
  if (command.unprivileged && IsRoot()) {
    ABSL_ASSIGN_OR_RETURN(launch.drop, PrivilegeDrop::Plan(*command.unprivileged));
  }
  const UniqueFd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!null.valid()) return cannot(errno, "open /dev/null");
  for (const int standard : {0, 1, 2}) launch.descriptors.emplace(standard, null.get());

  const pid_t pid = Fork(launch);
  if (pid < 0) return cannot(errno, "fork");

  UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!pidfd.valid()) {
    const int error = errno;
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
    return cannot(error, "open a pidfd");
  }
  Child child(pid, std::move(pidfd));
  if (launch.failed_step != nullptr) return cannot(launch.error, launch.failed_step);
  return child;
}

Child& Child::operator=(Child other) noexcept {
  std::swap(pid_, other.pid_);
  std::swap(pidfd_, other.pidfd_);
  std::swap(exit_, other.exit_);
  return *this;
}

Child::~Child() {
  if (!pidfd_.valid()) return;
  Signal(SIGKILL);
  Wait();
}

void Child::Signal(int signal) const {
  syscall(SYS_pidfd_send_signal, pidfd_.get(), signal, nullptr, 0);
}

std::optional<Exit> Child::WaitFor(absl::Duration timeout) {
  const absl::Time deadline = absl::Now() + timeout;
  while (!exit_) {
    const timespec left =
        absl::ToTimespec(std::clamp(deadline - absl::Now(), absl::ZeroDuration(), absl::Hours(1)));
    pollfd ended = {.fd = pidfd_.get(), .events = POLLIN};
    if (ppoll(&ended, 1, &left, nullptr) > 0) return Wait();
    if (absl::Now() >= deadline) break;
  }
  return exit_;
}

Exit Child::Wait() {
  if (!exit_) {
    int status = 0;
    ABSL_PCHECK(TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)) == pid_);
    exit_ = WIFSIGNALED(status) ? Exit{.code = 128 + WTERMSIG(status), .signal = WTERMSIG(status)}
                                : Exit{.code = WEXITSTATUS(status)};
  }
  return *exit_;
}

}  // namespace tollbox::process
