#include "executor-svc/guest/helpers/cell.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <optional>
#include <string>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {
namespace {

// For an interpreter to listen, which it does before it loads anything, or to die.
constexpr int kTries = 1000;
constexpr useconds_t kPauseMicroseconds = 20'000;
constexpr int kInterruptGraceSeconds = 5;

UniqueFd Connect(std::string_view name) {
  // In the abstract namespace, and padded with zeros as Node pads it.
  sockaddr_un address = {.sun_family = AF_UNIX};
  name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  for (int tries = 0; tries < kTries; ++tries) {
    UniqueFd interpreter(socket(AF_UNIX, SOCK_STREAM, 0));
    if (connect(interpreter.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
        0) {
      return interpreter;
    }
    usleep(kPauseMicroseconds);
  }
  return {};
}

bool SendCell(int interpreter) {
  std::string message = std::to_string(getpid()) + "\n";
  static char buffer[kChunkBytes];
  for (ssize_t count = 0; (count = read(STDIN_FILENO, buffer, sizeof buffer)) > 0;) {
    message.append(buffer, count);
  }
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t sent = send(interpreter, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent <= 0) return false;
    rest.remove_prefix(sent);
  }
  return shutdown(interpreter, SHUT_WR) == 0;
}

// Also ends if `interrupts` has a signal.
bool Speaks(int interpreter, int timeout_ms, int interrupts = -1) {
  pollfd watched[] = {{.fd = interpreter, .events = POLLIN}, {.fd = interrupts, .events = POLLIN}};
  return poll(watched, 2, timeout_ms) > 0 && watched[0].revents != 0;
}

// Makes SIGINT readable, in place of ending us.
UniqueFd CatchInterrupts() {
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  sigprocmask(SIG_BLOCK, &interrupt, nullptr);
  return UniqueFd(signalfd(-1, &interrupt, SFD_NONBLOCK));
}

std::optional<uint32_t> ReadNumber(int interpreter) {
  std::string line;
  for (char byte = 0; read(interpreter, &byte, 1) == 1; line += byte) {
    if (byte == '\n') return ParseNumber(line);
  }
  return std::nullopt;
}

}  // namespace

int RunCell(std::string_view name, std::string_view timeout_ms) {
  const UniqueFd interrupts = CatchInterrupts();
  const UniqueFd interpreter = Connect(name);
  const auto pid = static_cast<pid_t>(
      SendCell(interpreter.get()) ? ReadNumber(interpreter.get()).value_or(0) : 0);
  if (pid <= 1) return kInterpreterDiedCode;
  const auto patience_ms = static_cast<int>(ParseNumber(timeout_ms).value_or(0));
  if (Speaks(interpreter.get(), patience_ms, interrupts.get())) {
    return static_cast<int>(ReadNumber(interpreter.get()).value_or(kInterpreterDiedCode));
  }
  // Its whole group, as Ctrl-C would, so that a program that the cell waits for ends too. It is
  // repeated, since one that comes before the cell has quite begun is ignored.
  bool heeded = false;
  for (int second = 0; !heeded && second < kInterruptGraceSeconds; ++second) {
    kill(-pid, SIGINT);
    heeded = Speaks(interpreter.get(), 1000);
  }
  if (!heeded) {
    kill(-pid, SIGKILL);
    // So that the next cell is not given to it.
    for (int tries = 0; tries < kTries && kill(pid, 0) == 0; ++tries) usleep(kPauseMicroseconds);
  }
  signalfd_siginfo asked{};
  return read(interrupts.get(), &asked, sizeof asked) > 0 ? 1 : kCellTimedOutCode;
}

}  // namespace tollbox::executor::guest
