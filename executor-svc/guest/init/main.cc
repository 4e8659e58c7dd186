// tollbox-init: PID 1 of every sandbox. It runs commands and moves files for the executor, and
// exits when the executor hangs up, which ends every other process in the sandbox.
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <vector>

#include "executor-svc/guest/init/command.h"
#include "executor-svc/guest/init/control.h"
#include "executor-svc/guest/init/workspace.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {
namespace {

// Answers a request about files, with the payload of kDone.
Result<std::string> Answer(const Frame& request) {
  const auto nothing = [](const auto&...) { return std::string(); };
  if (request.type == Type::kCheckFolder) return OpenFolder(request.payload).transform(nothing);

  const auto fields = Unpack(request.payload).value_or(std::vector<std::string>());
  const auto offset = fields.size() >= 2 ? ParseNumber(fields[1]) : std::nullopt;
  if (offset && request.type == Type::kGet) return Get(fields[0], *offset);
  if (offset && request.type == Type::kPut && fields.size() == 3) {
    return Put(fields[0], *offset, fields[2]).transform(nothing);
  }
  return std::unexpected(EPROTO);
}

class Init {
 public:
  explicit Init(int child_signals) : child_signals_(child_signals) {}

  // Waits for something to do, and does it. Returns false when it is time to exit.
  bool Step() {
    std::vector<pollfd> watched = {{.fd = kControlDescriptor, .events = POLLIN},
                                   {.fd = child_signals_, .events = POLLIN}};
    for (const Command& command : commands_) command.Watch(watched);
    if (poll(watched.data(), watched.size(), -1) < 0) return errno == EINTR;
    if (watched[0].revents != 0 && !ReadRequests()) return false;
    for (Command& command : commands_) command.Pump();
    if (watched[1].revents != 0) Reap();
    std::erase_if(commands_, [](const Command& command) { return command.finished(); });
    return true;
  }

 private:
  bool ReadRequests() {
    static char buffer[kChunkBytes];
    const ssize_t count = read(kControlDescriptor, buffer, sizeof buffer);
    if (count <= 0) return false;
    decoder_.Feed({buffer, static_cast<size_t>(count)});
    while (const std::optional<Frame> request = decoder_.Next()) Handle(*request);
    return !decoder_.broken();
  }

  void Handle(const Frame& request) {
    const auto command = std::ranges::find(commands_, request.id, &Command::id);
    if (request.type == Type::kStart) {
      Launch(request);
    } else if (request.type == Type::kStdin) {
      if (command != commands_.end()) command->AddInput(request.payload);
    } else if (request.type == Type::kKill) {
      if (request.id == kEverything) kill(-1, SIGKILL);
      if (command != commands_.end()) command->Kill();
    } else if (const Result<std::string> answer = Answer(request)) {
      Send(Type::kDone, request.id, *answer);
    } else {
      SendFailure(request.id, answer.error());
    }
  }

  void Launch(const Frame& request) {
    const std::optional<Start> start = Start::Decode(request.payload);
    if (!start) return SendFailure(request.id, EPROTO);
    Result<Command> command = Command::Launch(request.id, *start);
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
  Decoder decoder_;
  std::vector<Command> commands_;
};

int Main() {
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
  sigprocmask(SIG_BLOCK, &children, nullptr);
  const int child_signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
  if (child_signals < 0) {
    perror("tollbox-init: signalfd");
    return 1;
  }

  Send(Type::kReady, 0);
  for (Init init(child_signals); init.Step();) {
  }
  return 0;
}

}  // namespace
}  // namespace tollbox::executor::guest

int main() { return tollbox::executor::guest::Main(); }
