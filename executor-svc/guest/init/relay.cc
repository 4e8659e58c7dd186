#include "executor-svc/guest/init/relay.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>

#include "executor-svc/guest/packet.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {
namespace {

// Any more wait to be accepted.
constexpr size_t kMaxConnections = 48;
constexpr size_t kMaxRefusals = 8;
constexpr std::string_view kNoNetwork =
    "This sandbox has no network, so nothing can be downloaded or installed. Send what the job "
    "needs as files, or ask the operator about executor.network.";

std::string Refusal(std::string_view reason) {
  return std::string(kRefusal).append(reason) +
         "\r\nConnection: close\r\nContent-Length: " + std::to_string(reason.size() + 1) +
         "\r\n\r\n" + std::string(reason) + "\n";
}

// Gives an invalid descriptor if the executor has none to spare.
UniqueFd AskForConnection() {
  if (write(kProxyDescriptor, "+", 1) != 1) return {};
  std::optional<Packet> answer = ReceivePacket(kProxyDescriptor, 1);
  if (!answer || answer->descriptors.empty()) return {};
  return std::move(answer->descriptors.front());
}

}  // namespace

Result<Relay> Relay::Open(std::span<const uint16_t> ports, bool has_proxy) {
  Relay relay;
  relay.has_proxy_ = has_proxy;
  if (has_proxy && fcntl(kProxyDescriptor, F_SETFD, FD_CLOEXEC) != 0) return std::unexpected(errno);
  for (const uint16_t port : ports) {
    UniqueFd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        listen(listener.get(), SOMAXCONN) != 0) {
      return std::unexpected(errno);
    }
    relay.listeners_.push_back({std::move(listener), port});
  }
  return relay;
}

void Relay::Watch(std::vector<pollfd>& descriptors) const {
  for (const Splice& connection : connections_) connection.Watch(descriptors);
  if (connections_.size() >= kMaxConnections) return;
  for (const Listener& listener : listeners_) {
    descriptors.push_back({.fd = listener.socket.get(), .events = POLLIN});
  }
}

std::vector<std::string> Relay::Pump(std::span<const pollfd> polled) {
  std::vector<std::string> news;
  for (Splice& connection : connections_) {
    const bool ready = (polled[0].revents | polled[1].revents) != 0;
    polled = polled.subspan(Splice::kWatched);
    const std::string opening = ready ? connection.Pump() : "";
    if (!opening.starts_with(kRefusal) || refusals_.size() >= kMaxRefusals) continue;
    const std::string reason = opening.substr(0, opening.find('\r')).substr(kRefusal.size());
    if (refusals_.insert(reason).second) news.push_back("tollbox: " + reason + "\n");
  }
  std::erase_if(connections_, [](const Splice& connection) { return connection.finished(); });
  for (size_t i = 0; i < polled.size(); ++i) {
    if (polled[i].revents != 0) Accept(listeners_[i]);
  }
  return news;
}

void Relay::Accept(const Listener& listener) {
  UniqueFd client(accept4(listener.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!client.valid()) return;
  const int on = 1;
  setsockopt(client.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (!has_proxy_) {
    connections_.emplace_back(std::move(client), UniqueFd(), "", Refusal(kNoNetwork));
  } else if (UniqueFd proxy = AskForConnection(); proxy.valid()) {
    const std::string forward = "FORWARD " + std::to_string(listener.port) + " HTTP/1.1\r\n\r\n";
    connections_.emplace_back(std::move(client), std::move(proxy),
                              listener.port == kProxyPort ? "" : forward, "");
  }
}

}  // namespace tollbox::executor::guest
