#include "executor-svc/guest/splice.h"

#include <sys/socket.h>

#include <cerrno>
#include <utility>

#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {
namespace {

bool WouldWait() { return errno == EAGAIN || errno == EINTR; }

pollfd Interest(const UniqueFd& socket, bool read, bool write) {
  // A socket that has hung up is always ready, so one that we do not need must be left out.
  return {.fd = read || write ? socket.get() : -1,
          .events = static_cast<short>((read ? POLLIN : 0) | (write ? POLLOUT : 0))};
}

}  // namespace

Splice::Splice(UniqueFd client, UniqueFd server, std::string to_server, std::string to_client)
    : client_(std::move(client)),
      server_(std::move(server)),
      up_{.held = server_.valid() ? std::move(to_server) : ""},
      down_{.held = std::move(to_client), .ended = !server_.valid()} {}

void Splice::Watch(std::vector<pollfd>& descriptors) const {
  descriptors.push_back(Interest(client_, up_.wants_input(), !down_.held.empty()));
  descriptors.push_back(Interest(server_, down_.wants_input(), !up_.held.empty()));
}

std::string Splice::Pump() {
  up_.Read(client_.get());
  up_.Write(server_.get());
  down_.Read(server_.get());
  std::string opening = answered_ ? "" : down_.held;
  answered_ |= !opening.empty();
  down_.Write(client_.get());
  return opening;
}

void Splice::Flow::Read(int from) {
  if (!wants_input()) return;
  held.resize(kChunkBytes);
  const ssize_t count = recv(from, held.data(), held.size(), MSG_DONTWAIT);
  ended = count == 0 || (count < 0 && !WouldWait());
  held.resize(count > 0 ? count : 0);
}

void Splice::Flow::Write(int to) {
  // Closing a socket that has unread input would reset it, and lose our answer.
  if (to < 0) held.clear();
  if (!held.empty()) {
    const ssize_t count = send(to, held.data(), held.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) held.erase(0, count);
    if (count < 0 && !WouldWait()) *this = {.ended = true};
  }
  if (ended && held.empty() && !std::exchange(closed, true)) shutdown(to, SHUT_WR);
}

}  // namespace tollbox::executor::guest
