#include "executor-svc/guest/init/init.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <span>
#include <utility>
#include <vector>

#include "executor-svc/guest/init/command.h"
#include "executor-svc/guest/init/control.h"
#include "executor-svc/guest/init/family.h"
#include "executor-svc/guest/init/relay.h"
#include "executor-svc/guest/init/workspace.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {
namespace {

constexpr int kCountIntervalMs = 20;
// A kept command may run for hours.
constexpr int kSlowCountIntervalMs = 200;
constexpr int kKillIntervalMs = 5;
// So that a run of requests does not freeze and thaw the sandbox for each.
constexpr int kIdleDelayMs = 100;

// Gives the payload of kDone.
Result<std::string> Answer(const Frame& request) {
  const auto nothing = [](const auto&...) { return std::string(); };
  const auto decimal = [](off_t size) { return std::to_string(size); };
  if (request.type == Type::kHasProcesses) return HasChildren() ? "+" : "";
  if (request.type == Type::kCheckFolder) return OpenFolder(request.payload).transform(nothing);

  const std::optional<FileRequest> file = FileRequest::Decode(request.payload);
  if (!file) return std::unexpected(EPROTO);
  // clang-format off
  switch (request.type) {
    case Type::kPut: return Put(*file).transform(nothing);
    case Type::kGet: return Get(*file);
    case Type::kList: return List(*file).transform(&Listing::Encode);
    case Type::kStat: return Stat(*file).transform(&Listing::Encode);
    case Type::kMakeFolder: return MakeFolder(*file).transform(nothing);
    case Type::kMove: return Move(*file).transform(nothing);
    case Type::kReplace: return Replace(*file).transform(decimal);
    case Type::kAppend: return Append(*file).transform(decimal);
    case Type::kRemove: return Remove(*file).transform(nothing);
    default: return std::unexpected(EPROTO);
  }
  // clang-format on
}

class Init {
 public:
  Init(int child_signals, Relay relay, Platform platform)
      : child_signals_(child_signals), platform_(platform), relay_(std::move(relay)) {}

  // Waits for something to do, and does it. Returns false when it is time to exit.
  bool Step() {
    std::vector<pollfd> watched = {{.fd = kControlDescriptor, .events = POLLIN},
                                   {.fd = child_signals_, .events = POLLIN}};
    for (const Command& command : commands_) command.Watch(watched);
    const size_t first_of_relay = watched.size();
    relay_.Watch(watched);
    const int patience_ms = PatienceMs();
    const int ready = poll(watched.data(), watched.size(), patience_ms);
    if (ready < 0) return errno == EINTR;
    quiet_ = ready == 0 && commands_.empty();
    if (quiet_ && !HasChildren()) Send(Type::kIdle, frames_taken_);
    if (platform_.gvisor && patience_ms >= 0 && !commands_.empty()) CountTasks();
    for (Command& command : commands_) command.EnforceStop();
    if (watched[0].revents != 0 && !ReadRequests()) return false;
    for (Command& command : commands_) command.Pump();
    for (const std::string& refusal : relay_.Pump(std::span(watched).subspan(first_of_relay))) {
      const auto newest = std::ranges::find_last(commands_, false, &Command::paced);
      if (!newest.empty()) Send(Type::kStderr, newest.front().id(), refusal);
    }
    if (watched[1].revents != 0) Reap();
    std::erase_if(commands_, [](const Command& command) { return command.finished(); });
    return true;
  }

 private:
  int PatienceMs() const {
    if (std::ranges::any_of(commands_, &Command::stopping)) return kKillIntervalMs;
    if (!platform_.gvisor) return -1;
    if (commands_.empty()) return quiet_ ? -1 : kIdleDelayMs;
    if (std::ranges::any_of(commands_, &Command::at_work)) return kCountIntervalMs;
    return std::ranges::any_of(commands_, &Command::has_family) ? kSlowCountIntervalMs : -1;
  }

  // No cgroup sees the tasks inside gVisor, whose sysinfo counts just those.
  void CountTasks() {
    struct sysinfo info{};
    if (sysinfo(&info) != 0) return;
    for (Command& command : commands_) command.EnforceTaskLimit(info.procs);
    const auto kept = std::ranges::find_if(commands_, &Command::has_family);
    if (kept != commands_.end() && info.procs >= kept->max_tasks()) Cull();
  }

  // One at a time, since its end may make room for the others.
  void Cull() {
    if (std::ranges::any_of(commands_, &Command::dying)) return;
    const Census census;
    const auto largest = std::ranges::max_element(commands_, {}, [&](const Command& command) {
      return command.has_family() ? census.CountFamily(command.pid()) : 0;
    });
    if (largest == commands_.end() || !largest->has_family()) return;
    // Whoever met the limit may be gone by now, and then nobody is to blame.
    if (census.CountFamily(getpid()) >= largest->max_tasks() * 3 / 4) largest->Cull();
  }

  bool ReadRequests() {
    static char buffer[kFilePieceBytes];
    const ssize_t count = read(kControlDescriptor, buffer, sizeof buffer);
    if (count <= 0) return false;
    decoder_.Feed({buffer, static_cast<size_t>(count)});
    while (const std::optional<Frame> request = decoder_.Next()) Handle(*request);
    return !decoder_.broken();
  }

  void Handle(const Frame& request) {
    ++frames_taken_;
    if (request.type == Type::kStart) {
      Launch(request);
    } else if (request.type == Type::kKill && request.id == kEverything) {
      kill(-1, SIGKILL);
    } else if (request.type < Type::kCull) {
      const auto command = std::ranges::find(commands_, request.id, &Command::id);
      if (command != commands_.end()) Control(*command, request);
    } else if (request.type == Type::kCull) {
      Cull();
    } else if (request.type == Type::kSuspend) {
      suspended_.append_range(SuspendAll());
    } else if (request.type == Type::kContinue) {
      ContinueAll(std::exchange(suspended_, {}));
    } else if (const Result<std::string> answer = Answer(request)) {
      Send(Type::kDone, request.id, *answer);
    } else {
      SendFailure(request.id, answer.error());
    }
  }

  void Control(Command& command, const Frame& request) const {
    const uint64_t number = ParseSize(request.payload).value_or(0);
    if (request.type == Type::kStdin) command.AddInput(request.payload, platform_);
    if (request.type == Type::kTerminate) command.Terminate();
    if (request.type == Type::kKill) command.Kill();
    if (request.type == Type::kSignal) command.Signal(static_cast<int>(number));
    if (request.type == Type::kCredit) command.AllowOutputUpTo(number);
    if (request.type == Type::kResize) {
      command.Resize(TerminalSize::Decode(request.payload).value_or(TerminalSize()), platform_);
    }
  }

  void Launch(const Frame& request) {
    const std::optional<Start> start = Start::Decode(request.payload);
    if (!start) return SendFailure(request.id, EPROTO);
    Result<Command> command = Command::Launch(request.id, *start, platform_);
    if (!command) return SendFailure(request.id, command.error());
    commands_.push_back(*std::move(command));
  }

  // Orphans come here too.
  void Reap() {
    signalfd_siginfo signal;
    [[maybe_unused]] const ssize_t count = read(child_signals_, &signal, sizeof signal);
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto command = std::ranges::find(commands_, pid, &Command::pid);
      if (command != commands_.end()) command->OnExit(status);
    }
  }

  const int child_signals_;
  const Platform platform_;
  Relay relay_;
  Decoder decoder_;
  std::vector<Command> commands_;
  std::vector<pid_t> suspended_;
  uint32_t frames_taken_ = 0;
  // It has no command, and nothing has happened since it last thought of saying so.
  bool quiet_ = false;
};

}  // namespace

int RunInit(const std::vector<std::string_view>& arguments, const Preloaded* preloaded) {
  // Anywhere else, killing "everything" would reach the user's own processes.
  if (getpid() != 1) {
    fputs("tollbox-init runs only as PID 1 of a sandbox, started by tollbox-executor.\n", stderr);
    return 2;
  }
  // Jobs have our user id. This keeps them from our memory and descriptors.
  prctl(PR_SET_DUMPABLE, 0);
  umask(022);
  signal(SIGPIPE, SIG_IGN);
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  // Linux spares an init the signals of its own sandbox, and gVisor does not.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  const int child_signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
  if (child_signals < 0) {
    perror("tollbox-init: signalfd");
    return 1;
  }

  std::vector<uint16_t> ports = {kProxyPort};
  for (const std::string_view argument : arguments) {
    if (const auto port = ParseNumber(argument)) ports.push_back(static_cast<uint16_t>(*port));
  }
  Result<Relay> relay = Relay::Open(ports, std::ranges::contains(arguments, kNetworkFlag));
  if (!relay) {
    fprintf(stderr, "tollbox-init: cannot listen on loopback: errno %d\n", relay.error());
    return 1;
  }

  Init init(child_signals, *std::move(relay),
            {std::ranges::contains(arguments, kGvisorFlag), preloaded});
  Send(Type::kReady, 0);
  while (init.Step()) {
  }
  return 0;
}

}  // namespace tollbox::executor::guest
