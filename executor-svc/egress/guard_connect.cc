#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <ares.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "executor-svc/egress/guard.h"
#include "libs/text/text.h"

namespace tollbox::executor::egress {
namespace {

// How often a wait looks at its deadline and its stop token.
constexpr int kTickMs = 50;
// How long one address has to answer before the next is tried beside it, as in RFC 8305.
constexpr absl::Duration kHeadStart = absl::Milliseconds(250);
constexpr size_t kMaxAddresses = 16;

absl::Status KeepWaiting(const Patience& patience, std::string_view host) {
  if (patience.cancelled.stop_requested()) return absl::CancelledError("The job was cancelled.");
  if (absl::Now() < patience.deadline) return absl::OkStatus();
  return absl::DeadlineExceededError(absl::StrCat(text::Quote(host), " did not answer in time."));
}

template <typename Struct>
Address AddressIn(const Struct& raw) {
  return Address::FromBytes({reinterpret_cast<const char*>(&raw), sizeof(raw)});
}

void CollectAddresses(void* context, int /*status*/, int /*timeouts*/, ares_addrinfo* answer) {
  if (answer == nullptr) return;
  auto& addresses = *static_cast<std::vector<Address>*>(context);
  for (const ares_addrinfo_node* node = answer->nodes; node != nullptr; node = node->ai_next) {
    addresses.push_back(node->ai_family == AF_INET
                            ? AddressIn(reinterpret_cast<sockaddr_in*>(node->ai_addr)->sin_addr)
                            : AddressIn(reinterpret_cast<sockaddr_in6*>(node->ai_addr)->sin6_addr));
  }
  ares_freeaddrinfo(answer);
}

// Unavailable: this address cannot be reached, but another might.
absl::StatusOr<UniqueFd> StartConnecting(Address address, uint16_t port) {
  const std::string bytes = address.Bytes();
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  const bool is_v4 = address.IsV4();
  std::memcpy(is_v4 ? static_cast<void*>(&v4.sin_addr) : &v6.sin6_addr, bytes.data(), bytes.size());

  UniqueFd fd(socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd.get() < 0 && errno != EAFNOSUPPORT) return absl::InternalError("No socket is free.");
  const int result = is_v4 ? connect(fd.get(), reinterpret_cast<sockaddr*>(&v4), sizeof(v4))
                           : connect(fd.get(), reinterpret_cast<sockaddr*>(&v6), sizeof(v6));
  if (result != 0 && errno != EINPROGRESS) return absl::UnavailableError("");
  return fd;
}

// Waits one tick, and drops the attempts that have failed.
std::optional<UniqueFd> TakeConnected(std::vector<UniqueFd>& attempts) {
  std::vector<pollfd> watched;
  watched.reserve(attempts.size());
  for (const UniqueFd& attempt : attempts) watched.push_back({attempt.get(), POLLOUT, 0});
  if (watched.empty() || poll(watched.data(), watched.size(), kTickMs) <= 0) return std::nullopt;
  for (auto i = std::ssize(watched) - 1; i >= 0; --i) {
    if (watched[i].revents == POLLOUT) return std::move(attempts[i]);
    if (watched[i].revents != 0) attempts.erase(attempts.begin() + i);
  }
  return std::nullopt;
}

absl::StatusOr<UniqueFd> ConnectToAny(std::span<const Address> untried,
                                      const Destination& destination, const Patience& patience) {
  std::vector<UniqueFd> attempts;
  absl::Time next_start;
  while (!untried.empty() || !attempts.empty()) {
    ABSL_RETURN_IF_ERROR(KeepWaiting(patience, destination.host));
    if (!untried.empty() && (attempts.empty() || absl::Now() >= next_start)) {
      absl::StatusOr<UniqueFd> attempt = StartConnecting(untried.front(), destination.port);
      if (absl::IsInternal(attempt.status())) return attempt;
      if (attempt.ok()) attempts.push_back(*std::move(attempt));
      untried = untried.subspan(1);
      next_start = absl::Now() + kHeadStart;
    }
    if (std::optional<UniqueFd> connected = TakeConnected(attempts)) return *std::move(connected);
  }
  return absl::UnavailableError(absl::StrCat(
      text::Quote(destination.host), " accepted no connection on port ", destination.port, "."));
}

}  // namespace

// getaddrinfo has no deadline, and a caller can name a host whose name server never answers.
absl::StatusOr<std::vector<Address>> Resolve(const std::string& name, const Patience& patience) {
  std::vector<Address> addresses;
  ares_options options{.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES | ARES_FLAG_EDNS};
  ares_channel_t* opened = nullptr;
  if (ares_init_options(&opened, &options, ARES_OPT_FLAGS | ARES_OPT_EVENT_THREAD) != 0) {
    return absl::InternalError("The resolver could not start.");
  }
  std::unique_ptr<ares_channel_t, decltype(&ares_destroy)> channel(opened, ares_destroy);

  // Sorting would open a socket towards each address before the guard has seen it.
  const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_socktype = SOCK_STREAM};
  ares_getaddrinfo(channel.get(), name.c_str(), nullptr, &hints, CollectAddresses, &addresses);
  while (ares_queue_wait_empty(channel.get(), kTickMs) != ARES_SUCCESS) {
    ABSL_RETURN_IF_ERROR(KeepWaiting(patience, name));
  }
  // Joins the thread that wrote the addresses.
  channel.reset();
  if (addresses.empty()) {
    return absl::NotFoundError(absl::StrCat("No address was found for ", text::Quote(name), "."));
  }
  std::ranges::stable_partition(addresses, &Address::IsV4);
  return addresses;
}

absl::StatusOr<UniqueFd> Connect(const Guard& guard, const Destination& destination,
                                 const Patience& patience, const Resolver& resolve) {
  ABSL_RETURN_IF_ERROR(guard.Check(destination));
  std::vector<Address> found;
  if (destination.address) {
    found = {*destination.address};
  } else {
    ABSL_ASSIGN_OR_RETURN(found, resolve(destination.host, patience));
  }
  std::vector<Address> allowed;
  absl::Status refusal;
  for (const Address address : found) {
    const absl::Status verdict = guard.Check(destination, address);
    if (verdict.ok() && allowed.size() < kMaxAddresses) allowed.push_back(address);
    refusal.Update(verdict);
  }
  if (allowed.empty() && !refusal.ok()) return refusal;
  return ConnectToAny(allowed, destination, patience);
}

}  // namespace tollbox::executor::egress
