#include "common/rpc/server/listener.h"

#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

namespace tollbox::rpc {
namespace {

void SwitchOn(const UniqueFd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

void AcceptOne(int listening, const Listener::Serve& serve) {
  sockaddr_storage storage{};
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  UniqueFd socket(accept4(listening, peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  // With no descriptor to spare, the connection stays in the queue and would wake us at once.
  if (!socket.valid()) return absl::SleepFor(absl::Milliseconds(10));
  SwitchOn(socket, IPPROTO_TCP, TCP_NODELAY);
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(peer, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  serve(std::move(socket), host.data());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(const std::string& address, Serve serve) {
  const size_t colon = address.rfind(':');
  const std::string host(
      absl::StripSuffix(absl::StripPrefix(std::string_view(address).substr(0, colon), "["), "]"));
  const bool is_any = host == "0.0.0.0" || host == "::";
  const addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(is_any ? nullptr : host.c_str(),
                                    address.substr(colon + 1).c_str(), &hints, &found)) {
    return absl::UnavailableError(gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);

  auto listener = std::make_unique<Listener>();
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    UniqueFd bound(socket(each->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    SwitchOn(bound, SOL_SOCKET, SO_REUSEADDR);
    // IPv4 has a socket of its own then.
    if (is_any && each->ai_family == AF_INET6) SwitchOn(bound, IPPROTO_IPV6, IPV6_V6ONLY);
    if (bind(bound.get(), each->ai_addr, each->ai_addrlen) == 0 &&
        listen(bound.get(), SOMAXCONN) == 0) {
      listener->sockets_.push_back(std::move(bound));
    } else if (errno == EADDRINUSE) {
      return absl::UnavailableError("the port is taken");
    }
  }
  // A machine may lack one of the two families.
  if (listener->sockets_.empty()) return absl::UnavailableError("it is not this machine's");
  listener->thread_ =
      std::jthread(std::bind_front(&Listener::Run, listener.get(), std::move(serve)));
  return listener;
}

void Listener::Run(const Serve& serve, const std::stop_token& stop) const {
  std::vector<pollfd> watched;
  for (const UniqueFd& socket : sockets_) watched.push_back({.fd = socket.get(), .events = POLLIN});
  const std::stop_callback wake(stop, [this] { shutdown(sockets_.front().get(), SHUT_RDWR); });
  for (;;) {
    poll(watched.data(), watched.size(), -1);
    if (stop.stop_requested()) return;
    for (const pollfd& socket : watched) {
      if (socket.revents != 0) AcceptOne(socket.fd, serve);
    }
  }
}

}  // namespace tollbox::rpc
