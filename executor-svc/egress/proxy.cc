#include "executor-svc/egress/proxy.h"

#include <absl/status/status_macros.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <vector>

#include "executor-svc/guest/packet.h"
#include "executor-svc/guest/protocol.h"
#include "executor-svc/guest/splice.h"

namespace tollbox::executor::egress {
namespace {

bool IsForServer(std::string_view header) {
  return std::ranges::none_of(
      std::array{"host:", "connection:", "keep-alive:", "proxy-"},
      [&](const char* start) { return absl::StartsWithIgnoreCase(header, start); });
}

// More than an honest init keeps open.
constexpr size_t kMaxConnections = 64;
constexpr size_t kMaxHeadBytes = 32 << 10;
constexpr absl::Duration kConnectTimeout = absl::Seconds(15);
constexpr std::string_view kEndOfHead = "\r\n\r\n";

// Waits for any of `watched`. Returns false when it is time to stop.
bool Await(std::vector<pollfd> watched, const UniqueFd& stopping) {
  watched.push_back({.fd = stopping.get(), .events = POLLIN});
  return TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1)) > 0 &&
         watched.back().revents == 0;
}

// What it gives may go on past the head.
absl::StatusOr<std::string> ReadHead(const UniqueFd& client, const UniqueFd& stopping) {
  std::string bytes;
  while (!bytes.contains(kEndOfHead)) {
    if (bytes.size() > kMaxHeadBytes) {
      return absl::InvalidArgumentError("The request's headers are too long for the proxy.");
    }
    char chunk[4096];
    const bool ready = Await({{.fd = client.get(), .events = POLLIN}}, stopping);
    const ssize_t count = ready ? recv(client.get(), chunk, sizeof chunk, MSG_DONTWAIT) : 0;
    if (count <= 0) return absl::CancelledError("The request is not complete.");
    bytes.append(chunk, count);
  }
  return bytes;
}

// Leaves `client` alone if it fails.
absl::StatusOr<guest::Splice> Join(UniqueFd& client, const AllowList& allowed,
                                   const UniqueFd& stopping, const std::stop_token& stop) {
  ABSL_ASSIGN_OR_RETURN(const std::string bytes, ReadHead(client, stopping));
  const size_t end = bytes.find(kEndOfHead);
  ABSL_ASSIGN_OR_RETURN(const ProxyRequest request, ProxyRequest::Parse(bytes.substr(0, end)));
  ABSL_RETURN_IF_ERROR(allowed.Check(request.destination));
  ABSL_ASSIGN_OR_RETURN(UniqueFd server, Connect(allowed.guard(), request.destination,
                                                 {absl::Now() + kConnectTimeout, stop}));
  return guest::Splice(std::move(client), std::move(server),
                       request.to_server + bytes.substr(end + kEndOfHead.size()),
                       request.to_client);
}

std::string Refusal(const absl::Status& why) {
  const std::string reason = absl::StrReplaceAll(why.message(), {{"\r", " "}, {"\n", " "}});
  return absl::StrCat(guest::kRefusal, reason,
                      "\r\nConnection: close\r\nContent-Length: ", reason.size() + 1, kEndOfHead,
                      reason, "\n");
}

ProxyResult Classify(const absl::Status& status) {
  if (status.ok()) return ProxyResult::kConnected;
  const bool refused = absl::IsPermissionDenied(status) || absl::IsInvalidArgument(status);
  return refused ? ProxyResult::kRefused : ProxyResult::kFailed;
}

void Carry(guest::Splice splice, const UniqueFd& stopping) {
  for (splice.Pump(); !splice.finished(); splice.Pump()) {
    std::vector<pollfd> watched;
    splice.Watch(watched);
    if (!Await(std::move(watched), stopping)) return;
  }
}

// Never waits, so an init that does not read its answers loses its proxy socket.
bool SendConnection(const UniqueFd& proxy_socket, const UniqueFd& connection) {
  const int descriptor = connection.get();
  return guest::SendPacket(proxy_socket.get(), "+", {&descriptor, connection.valid() ? 1U : 0U});
}

// Both are invalid if it fails.
std::pair<UniqueFd, UniqueFd> SocketPair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return {};
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

}  // namespace

absl::StatusOr<ProxyRequest> ProxyRequest::Parse(std::string_view head) {
  const std::vector<std::string_view> lines = absl::StrSplit(head, "\r\n");
  const std::vector<std::string_view> words = absl::StrSplit(lines.front(), ' ');
  if (words.size() != 3 || !words[2].starts_with("HTTP/1.")) {
    return absl::InvalidArgumentError("The proxy speaks only HTTP/1.");
  }
  const std::string_view method = words[0];
  std::string_view target = words[1];

  ProxyRequest request;
  if (method == "FORWARD") {
    ABSL_ASSIGN_OR_RETURN(request.destination,
                          ParseAuthority(absl::StrCat("127.0.0.1:", target), 0));
    return request;
  }
  if (method == "CONNECT") {
    ABSL_ASSIGN_OR_RETURN(request.destination, ParseAuthority(target, 0));
    request.to_client = "HTTP/1.1 200 Connection established\r\n\r\n";
    return request;
  }
  if (!absl::ConsumePrefix(&target, "http://")) {
    return absl::InvalidArgumentError("The proxy needs CONNECT, or a whole http:// URL.");
  }
  const std::string_view authority = target.substr(0, target.find_first_of("/?"));
  const std::string_view path = target.substr(authority.size());
  ABSL_ASSIGN_OR_RETURN(request.destination, ParseAuthority(authority, 80));
  // The connection is not kept, since the client's next request may be for another host.
  request.to_server = absl::StrCat(method, path.starts_with('/') ? " " : " /", path, " ", words[2],
                                   "\r\nHost: ", authority, "\r\nConnection: close\r\n");
  for (const std::string_view header : lines | std::views::drop(1)) {
    if (IsForServer(header)) absl::StrAppend(&request.to_server, header, "\r\n");
  }
  request.to_server += "\r\n";
  return request;
}

absl::StatusOr<std::unique_ptr<Proxy>> Proxy::Start(ProxyContext context) {
  std::unique_ptr<Proxy> proxy(new Proxy(context));
  std::tie(proxy->ours_, proxy->theirs_) = SocketPair();
  proxy->stopping_ = UniqueFd(eventfd(0, EFD_CLOEXEC));
  if (!proxy->ours_.valid() || !proxy->stopping_.valid()) {
    return absl::UnavailableError("cannot open a sandbox's proxy: out of descriptors");
  }
  proxy->acceptor_ = std::jthread([self = proxy.get()] { self->Accept(); });
  return proxy;
}

Proxy::~Proxy() { eventfd_write(stopping_.get(), 1); }

void Proxy::Accept() {
  char byte = 0;
  while (Await({{.fd = ours_.get(), .events = POLLIN}}, stopping_) &&
         recv(ours_.get(), &byte, 1, MSG_DONTWAIT) == 1 &&
         SendConnection(ours_, OpenConnection())) {
  }
  shutdown(ours_.get(), SHUT_RDWR);
}

UniqueFd Proxy::OpenConnection() {
  connections_.remove_if([](const Connection& one) { return one.finished.load(); });
  if (connections_.size() >= kMaxConnections) return {};
  auto [ours, theirs] = SocketPair();
  if (!ours.valid()) return {};
  Connection& connection = connections_.emplace_back();
  connection.thread = std::jthread(
      [this, &connection](const std::stop_token& stop, UniqueFd client) {
        absl::StatusOr<guest::Splice> joined = Join(client, context_.allowed, stopping_, stop);
        context_.requests[Classify(joined.status())].Increment();
        Carry(joined.ok() ? *std::move(joined)
                          : guest::Splice(std::move(client), {}, "", Refusal(joined.status())),
              stopping_);
        connection.finished = true;
      },
      std::move(ours));
  return std::move(theirs);
}

}  // namespace tollbox::executor::egress
