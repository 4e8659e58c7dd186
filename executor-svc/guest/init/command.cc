#include "executor-svc/guest/init/command.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <utility>

#include "executor-svc/guest/init/control.h"
#include "executor-svc/guest/init/family.h"
#include "executor-svc/guest/init/streams.h"

namespace tollbox::executor::guest {
namespace {

constexpr rlim_t kMaxOpenFiles = 4096;
// Unlike zero, this also stops a dump from being piped to a handler on the host.
constexpr rlim_t kNoCoreDump = 1;

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

bool Lower(int resource, rlim_t most) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0) return false;
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, most);
  return setrlimit(resource, &limit) == 0;
}

// When memory runs out, the kernel should pick the command and spare the init.
void VolunteerForOomKiller() {
  prctl(PR_SET_DUMPABLE, 1);
  const UniqueFd score(open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  [[maybe_unused]] const ssize_t written = write(score.get(), "1000", 4);
}

[[noreturn]] void Execute(const Start& start, int folder, const Preloaded* preloaded) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);

  std::vector<char*> argv = Pointers(start.argv);
  std::vector<char*> environment = Pointers(start.environment);
  if (setsid() >= 0 && (!start.terminal || ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0) &&
      fchdir(folder) == 0 && Lower(RLIMIT_NPROC, start.max_tasks) &&
      Lower(RLIMIT_NOFILE, kMaxOpenFiles) && Lower(RLIMIT_CORE, kNoCoreDump)) {
    if (preloaded != nullptr && preloaded->start.argv == start.argv &&
        preloaded->start.environment == start.environment) {
      preloaded->resume();
    }
    // The init ignores the first, and an interpreter that it was forked from the second.
    for (const int ignored : {SIGPIPE, SIGXFSZ}) signal(ignored, SIG_DFL);
    environ = environment.data();
    execvp(argv[0], argv.data());
  }
  const bool missing = errno == ENOENT;
  dprintf(STDERR_FILENO, "%s: %s\n", argv[0], missing ? "command not found" : strerror(errno));
  _exit(missing ? 127 : 126);
}

// Gives the child that executes it. Under gVisor it borrows our memory until then.
pid_t Spawn(const Start& start, int folder, const Platform& platform) {
  // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn cannot set limits.
  const pid_t pid = platform.gvisor ? vfork() : fork();
  if (pid != 0) return pid;
  if (!platform.gvisor) VolunteerForOomKiller();
  Execute(start, folder, platform.preloaded);
}

// The child waits at a gate until kStarted has been sent.
Result<pid_t> Fork(uint32_t id, const Start& start, int folder, const Streams& streams,
                   const Platform& platform) {
  Pipe gate;
  const pid_t pid = gate.Open() ? fork() : -1;
  if (pid < 0) return std::unexpected(errno);
  char go = 0;
  if (pid == 0) {
    streams.Adopt();
    if (read(gate.reader.get(), &go, 1) != 1) _exit(126);
    if (start.kept)
      Keep([&] { return Spawn(start, folder, platform); }, streams.report.writer.get());
    VolunteerForOomKiller();
    Execute(start, folder, platform.preloaded);
  }
  Send(Type::kStarted, id);
  if (write(gate.writer.get(), &go, 1) != 1) kill(pid, SIGKILL);
  return pid;
}

// The child borrows our memory until it executes, and sends kStarted itself. We have one thread and
// it is stopped meanwhile, so the child may use the heap.
Result<pid_t> ForkInPlace(uint32_t id, const Start& start, int folder, const Streams& streams) {
  // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn cannot set limits.
  const pid_t pid = vfork();
  if (pid < 0) return std::unexpected(errno);
  if (pid > 0) return pid;
  Send(Type::kStarted, id);
  streams.Adopt();
  Execute(start, folder, nullptr);
}

}  // namespace

Result<Command> Command::Launch(uint32_t id, const Start& start, const Platform& platform) {
  if (start.port != 0) return Connect(id, start.port);
  const Result<UniqueFd> folder = OpenFolder(start.folder);
  if (!folder) return std::unexpected(folder.error());
  Streams streams;
  if (!streams.Open(start)) return std::unexpected(errno);
  // A keeper never executes.
  const Result<pid_t> pid = platform.gvisor && !start.kept
                                ? ForkInPlace(id, start, folder->get(), streams)
                                : Fork(id, start, folder->get(), streams, platform);
  if (!pid) return std::unexpected(pid.error());

  Command command;
  command.id_ = id;
  command.pid_ = *pid;
  command.max_tasks_ = start.max_tasks;
  command.stdin_ = NonBlocking(std::move(streams.in.writer));
  command.stdout_ = NonBlocking(std::move(streams.out.reader));
  command.stderr_ = NonBlocking(std::move(streams.err.reader));
  command.results_ = NonBlocking(std::move(streams.results.reader));
  command.report_ = NonBlocking(std::move(streams.report.reader));
  command.kept_ = start.kept;
  command.has_terminal_ = start.terminal.has_value();
  if (start.paced) command.credit_ = 0;
  return command;
}

Result<Command> Command::Connect(uint32_t id, uint16_t port) {
  Result<UniqueFd> socket = ConnectToLoopback(port);
  if (!socket) return std::unexpected(socket.error());
  Command command;
  command.id_ = id;
  command.is_connection_ = true;
  command.credit_ = 0;
  command.stdin_ = Duplicate(*socket);
  command.stdout_ = *std::move(socket);
  Send(Type::kStarted, id);
  return command;
}

void Command::Watch(std::vector<pollfd>& descriptors) const {
  if (!input_.empty()) descriptors.push_back({.fd = stdin_.get(), .events = POLLOUT});
  if (has_credit()) descriptors.push_back({.fd = stdout_.get(), .events = POLLIN});
  if (has_credit() || paced()) descriptors.push_back({.fd = stderr_.get(), .events = POLLIN});
  for (const UniqueFd* stream : {&results_, &report_}) {
    descriptors.push_back({.fd = stream->get(), .events = POLLIN});
  }
}

void Command::Pump() {
  WriteInput();
  if (has_credit()) Forward(stdout_, Type::kStdout);
  if (has_credit() || paced()) Forward(stderr_, Type::kStderr);
  Forward(results_, Type::kResults);
  ReadReport();
  if (wait_status_ && !announced_ && !IsLingering() && !AwaitsReader()) Announce(*wait_status_);
  if (is_connection_ && !stdout_.valid()) Announce(0);
}

void Command::ReadReport() {
  if (!report_.valid()) return;
  int status = 0;
  const ssize_t count = read(report_.get(), &status, sizeof status);
  if (count == sizeof status) wait_status_ = status;
  if (count >= 0 || errno != EAGAIN) report_ = UniqueFd();
}

void Command::AddInput(std::string_view bytes, const Platform& platform) {
  has_had_input_ = true;
  if (bytes.empty()) input_ended_ = true;
  if (!stdin_.valid()) return;
  input_ += has_terminal_ && platform.gvisor ? EraseSignalKeys(stdin_, bytes) : std::string(bytes);
}

void Command::AllowOutputUpTo(uint64_t offset) {
  if (!kept_ || !announced_) credit_ = offset;
}

void Command::WriteInput() {
  if (!input_.empty()) {
    const ssize_t written = write(stdin_.get(), input_.data(), input_.size());
    if (written > 0) {
      input_.erase(0, written);
      if (input_.empty()) Send(Type::kStdinTaken, id_);
    } else if (errno != EAGAIN) {
      // Nobody reads any more. With no acknowledgement, the executor sends no more.
      input_.clear();
      input_ended_ = true;
    }
  }
  if (!input_ended_ || !input_.empty()) return;
  if (is_connection_) shutdown(stdin_.get(), SHUT_WR);
  stdin_ = UniqueFd();
}

size_t Command::Forward(UniqueFd& stream, Type type) {
  if (!stream.valid()) return 0;
  static char buffer[kChunkBytes];
  const ssize_t count = read(stream.get(), buffer, sizeof buffer);
  if (count == 0 || (count < 0 && errno != EAGAIN)) stream = UniqueFd();
  if (count <= 0) return 0;
  if (type == Type::kStdout || kept_) output_bytes_ += count;
  Send(type, id_, {buffer, static_cast<size_t>(count)});
  return count;
}

// Takes only what is in the pipe now, since a child in the background may write for ever.
void Command::Drain(UniqueFd& stream, Type type) {
  // A terminal does not count all that is on its way, and holds less than this.
  int waiting = 2 * kChunkBytes;
  if (!has_terminal_ && ioctl(stream.get(), FIONREAD, &waiting) != 0) return;
  while (waiting > 0) {
    const size_t sent = Forward(stream, type);
    if (sent == 0) return;
    waiting -= static_cast<int>(sent);
  }
}

void Command::Signal(int signal) const {
  if (has_family()) SignalThroughKeeper(pid_, signal);
}

void Command::Resize(TerminalSize size, const Platform& platform) const {
  if (!has_terminal_ || pid_ == 0 || !SetTerminalSize(stdout_, size) || !platform.gvisor) return;
  // Linux sends this by itself.
  Census().SignalFamily(pid_, SIGWINCH);
}

void Command::Terminate() {
  if (pid_ == 0 || kill_at_) return;
  kill_at_ = std::chrono::steady_clock::now() + std::chrono::milliseconds(kGraceMs);
  // One census for both, which spares what a handler starts. A stopped process runs no handler.
  const Census census;
  for (const int signal : {SIGTERM, SIGCONT}) census.SignalFamily(kept_ ? pid_ : getpid(), signal);
}

void Command::EnforceStop() {
  const bool overdue = kill_at_ && std::chrono::steady_clock::now() >= *kill_at_;
  if (overdue && !kept_ && !announced_) kill(-1, SIGKILL);
  if (dying() || (overdue && has_family())) Kill();
}

bool Command::AwaitsReader() {
  if (!kept_ || !credit_ || has_terminal_ || killed_ || kill_at_) return false;
  if (!final_output_bytes_) {
    final_output_bytes_ = output_bytes_;
    for (const UniqueFd* stream : {&stdout_, &stderr_}) {
      if (int waiting = 0; ioctl(stream->get(), FIONREAD, &waiting) == 0)
        *final_output_bytes_ += waiting;
    }
  }
  return std::max(*credit_, output_bytes_) < *final_output_bytes_;
}

bool Command::IsLingering() const {
  return dying() || (kill_at_ && (kept_ ? has_family() : HasChildren()));
}

void Command::Kill() {
  if (is_connection_) stdout_ = UniqueFd();
  if (pid_ == 0) return;
  killed_ = true;
  if (kept_) return Census().KillFamily(pid_);
  // It may not have made its process group yet.
  kill(pid_, SIGKILL);
  kill(-pid_, SIGKILL);
}

void Command::Cull() {
  out_of_tasks_ = true;
  Kill();
}

void Command::EnforceTaskLimit(uint32_t tasks) {
  if (!at_work() || tasks < max_tasks_) return;
  out_of_tasks_ = true;
  kill(-1, SIGKILL);
}

void Command::OnExit(int wait_status) {
  pid_ = 0;
  ReadReport();
  wait_status_ = wait_status_.value_or(wait_status);
  if (IsLingering() || AwaitsReader()) return;
  Announce(*wait_status_);
  // Nobody is left to write, and gVisor's terminal would not say so.
  if (has_terminal_ || paced()) stdout_ = UniqueFd();
}

void Command::Announce(int wait_status) {
  if (std::exchange(announced_, true)) return;
  // Nobody reads what it has left running.
  if (kept_) credit_.reset();
  Drain(stdout_, Type::kStdout);
  Drain(stderr_, Type::kStderr);
  Drain(results_, Type::kResults);
  const uint32_t code =
      WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
  Send(Type::kExited, id_,
       Exited{.code = code, .disk_full = IsDiskFull(), .out_of_tasks = out_of_tasks_}.Encode());
}

}  // namespace tollbox::executor::guest
