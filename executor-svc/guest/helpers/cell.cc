#include "executor-svc/guest/helpers/cell.h"

#include <poll.h>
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
constexpr int kInterruptGraceMs = 5000;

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

bool Speaks(int interpreter, int timeout_ms) {
  pollfd watched = {.fd = interpreter, .events = POLLIN};
  return poll(&watched, 1, timeout_ms) == 1;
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
  const UniqueFd interpreter = Connect(name);
  const auto pid = static_cast<pid_t>(
      SendCell(interpreter.get()) ? ReadNumber(interpreter.get()).value_or(0) : 0);
  if (pid <= 1) return kInterpreterDiedCode;
  if (Speaks(interpreter.get(), static_cast<int>(ParseNumber(timeout_ms).value_or(0)))) {
    return static_cast<int>(ReadNumber(interpreter.get()).value_or(kInterpreterDiedCode));
  }
  // Its whole group, as Ctrl-C would, so that a program that the cell waits for ends too.
  kill(-pid, SIGINT);
  if (!Speaks(interpreter.get(), kInterruptGraceMs)) {
    kill(-pid, SIGKILL);
    // So that the next cell is not given to it.
    for (int tries = 0; tries < kTries && kill(pid, 0) == 0; ++tries) usleep(kPauseMicroseconds);
  }
  return kCellTimedOutCode;
}

}  // namespace tollbox::executor::guest
