#include "executor-svc/guest/init/streams.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>

#include <cerrno>
#include <cstdlib>

namespace tollbox::executor::guest {
namespace {

constexpr int kResultsDescriptor = 3;
// On loopback a refusal comes at once, so only a full backlog takes longer.
constexpr int kRefusalTimeMs = 50;

template <typename Address>
Result<UniqueFd> ConnectTo(int family, const Address& address) {
  UniqueFd client(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto* target = reinterpret_cast<const sockaddr*>(&address);
  if (connect(client.get(), target, sizeof address) != 0 && errno != EINPROGRESS) {
    return std::unexpected(errno);
  }
  pollfd connected = {.fd = client.get(), .events = POLLOUT};
  poll(&connected, 1, kRefusalTimeMs);
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(client.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return std::unexpected(error);
  const int on = 1;
  setsockopt(client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return client;
}

}  // namespace

bool Pipe::Open() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  reader = UniqueFd(ends[0]);
  writer = UniqueFd(ends[1]);
  return true;
}

bool Streams::Open(const Start& start) {
  if (!(start.terminal ? OpenTerminal(*start.terminal) : in.Open() && out.Open() && err.Open()))
    return false;
  // So that it has work while the next piece comes. It manages with less.
  if (start.is_helper()) fcntl(in.writer.get(), F_SETPIPE_SZ, kFilePieceBytes);
  return (!start.has_results || results.Open()) && (!start.kept || report.Open());
}

bool Streams::OpenTerminal(TerminalSize size) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  in.writer = UniqueFd(posix_openpt(kFlags));
  const char* name = unlockpt(in.writer.get()) == 0 ? ptsname(in.writer.get()) : nullptr;
  if (name == nullptr || !SetTerminalSize(in.writer, size)) return false;
  in.reader = UniqueFd(open(name, kFlags));
  out = {.reader = Duplicate(in.writer), .writer = Duplicate(in.reader)};
  err.writer = Duplicate(in.reader);
  return out.reader.valid() && out.writer.valid() && err.writer.valid();
}

void Streams::Adopt() const {
  close(kControlDescriptor);
  if (dup2(in.reader.get(), STDIN_FILENO) < 0 || dup2(out.writer.get(), STDOUT_FILENO) < 0 ||
      dup2(err.writer.get(), STDERR_FILENO) < 0 ||
      (results.writer.valid() && dup2(results.writer.get(), kResultsDescriptor) < 0)) {
    _exit(126);
  }
}

std::string EraseSignalKeys(const UniqueFd& terminal, std::string_view typed) {
  termios modes{};
  const bool edits_lines = ioctl(terminal.get(), TCGETS, &modes) == 0 &&
                           (modes.c_lflag & (ICANON | ISIG)) == (ICANON | ISIG);
  std::string keys;
  for (const unsigned char key : typed) {
    keys += static_cast<char>(key);
    if (edits_lines && key != _POSIX_VDISABLE &&
        (key == modes.c_cc[VINTR] || key == modes.c_cc[VQUIT] || key == modes.c_cc[VSUSP])) {
      keys += static_cast<char>(modes.c_cc[VERASE]);
    }
  }
  return keys;
}

bool SetTerminalSize(const UniqueFd& terminal, TerminalSize size) {
  const winsize window = {.ws_row = size.rows, .ws_col = size.columns};
  return ioctl(terminal.get(), TIOCSWINSZ, &window) == 0;
}

Result<UniqueFd> ConnectToLoopback(uint16_t port) {
  const sockaddr_in ipv4 = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  const sockaddr_in6 ipv6 = {
      .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = in6addr_loopback};
  return ConnectTo(AF_INET, ipv4).or_else([&](int) { return ConnectTo(AF_INET6, ipv6); });
}

UniqueFd NonBlocking(UniqueFd descriptor) {
  if (descriptor.valid()) fcntl(descriptor.get(), F_SETFL, O_NONBLOCK);
  return descriptor;
}

UniqueFd Duplicate(const UniqueFd& descriptor) {
  return UniqueFd(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace tollbox::executor::guest
