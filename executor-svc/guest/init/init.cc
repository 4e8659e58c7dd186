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

// Answers a request about files, with the payload of kDone.
Result<std::string> Answer(const Frame& request) {
  const auto nothing = [](const auto&...) { return std::string(); };
  if (request.type == Type::kCheckFolder) return OpenFolder(request.payload).transform(nothing);
  if (request.type == Type::kList) return List(request.payload).transform(&Listing::Encode);
  if (request.type == Type::kRemove) return Remove(request.payload).transform(nothing);

  const auto fields = Unpack(request.payload).value_or(std::vector<std::string>());
  if (fields.size() == 2 && (request.type == Type::kReplace || request.type == Type::kAppend)) {
    const auto commit = request.type == Type::kReplace ? Replace : Append;
    return commit(fields[0], fields[1]).transform([](off_t size) { return std::to_string(size); });
  }
  const auto offset = fields.size() == 3 ? ParseNumber(fields[1]) : std::nullopt;
  if (offset && request.type == Type::kGet) {
    return Get(fields[0], *offset, ParseNumber(fields[2]).value_or(0));
  }
  if (offset && request.type == Type::kPut) {
    return Put(fields[0], *offset, fields[2]).transform(nothing);
  }
  return std::unexpected(EPROTO);
}

// Every process in the sandbox descends from the init, even one whose keeper is gone.
bool HasChildren() {
  siginfo_t child{};
  return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 || errno != ECHILD;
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
    for (Command& command : commands_) {
      if (command.dying()) command.Kill();
    }
    if (watched[0].revents != 0 && !ReadRequests()) return false;
    for (Command& command : commands_) command.Pump();
    for (const std::string& refusal : relay_.Pump(std::span(watched).subspan(first_of_relay))) {
      if (!commands_.empty()) Send(Type::kStderr, commands_.back().id(), refusal);
    }
    if (watched[1].revents != 0) Reap();
    std::erase_if(commands_, [](const Command& command) { return command.finished(); });
    return true;
  }

 private:
  int PatienceMs() const {
    if (std::ranges::any_of(commands_, &Command::dying)) return kKillIntervalMs;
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
    static char buffer[kChunkBytes];
    const ssize_t count = read(kControlDescriptor, buffer, sizeof buffer);
    if (count <= 0) return false;
    decoder_.Feed({buffer, static_cast<size_t>(count)});
    while (const std::optional<Frame> request = decoder_.Next()) Handle(*request);
    return !decoder_.broken();
  }

  void Handle(const Frame& request) {
    ++frames_taken_;
    const auto command = std::ranges::find(commands_, request.id, &Command::id);
    if (request.type == Type::kStart) {
      Launch(request);
    } else if (request.type == Type::kStdin) {
      if (command != commands_.end()) command->AddInput(request.payload);
    } else if (request.type == Type::kKill) {
      if (request.id == kEverything) kill(-1, SIGKILL);
      if (command != commands_.end()) command->Kill();
    } else if (request.type == Type::kCull) {
      Cull();
    } else if (const Result<std::string> answer = Answer(request)) {
      Send(Type::kDone, request.id, *answer);
    } else {
      SendFailure(request.id, answer.error());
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
