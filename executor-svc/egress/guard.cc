#include "executor-svc/egress/guard.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>
#include <ares.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "libs/text/text.h"

namespace tollbox::executor::egress {
namespace {

constexpr size_t kMaxNameBytes = 253;
constexpr size_t kMaxLabelBytes = 63;
// Endings that never name a public host.
constexpr std::string_view kLocalEndings[] = {".localhost", ".localdomain", ".local", ".internal",
                                              ".home.arpa"};

bool IsLabel(std::string_view label) {
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_'; };
  return !label.empty() && label.size() <= kMaxLabelBytes && std::ranges::all_of(label, fits);
}

// As in the URL standard, a host that ends in a number is an IPv4 address or nothing.
bool EndsInNumber(std::string_view name) {
  std::string_view last = name.substr(name.rfind('.') + 1);
  const bool hex = absl::ConsumePrefix(&last, "0x");
  return std::ranges::all_of(last, hex ? absl::ascii_isxdigit : absl::ascii_isdigit);
}

bool IsLocalName(std::string_view name) {
  return !name.contains('.') ||
         std::ranges::any_of(kLocalEndings, [&](auto ending) { return name.ends_with(ending); });
}

std::string_view WithoutBrackets(std::string_view host) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']') && host.contains(':');
  return bracketed ? host.substr(1, host.size() - 2) : host;
}

// It does not give the address, which would map the operator's network for a stranger.
absl::Status NotPublic(const Destination& destination) {
  return absl::PermissionDeniedError(
      absl::StrCat(text::Quote(destination.host),
                   " is not a public host, and the operator has not allowed it."));
}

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

absl::StatusOr<Destination> Destination::Parse(std::string_view host, uint16_t port) {
  const auto invalid = [&](std::string_view problem) {
    return absl::InvalidArgumentError(absl::StrCat(text::Quote(host), " ", problem));
  };
  if (port == 0) return invalid("needs a port from 1 to 65535.");
  const std::string name = absl::AsciiStrToLower(absl::StripSuffix(WithoutBrackets(host), "."));
  if (const std::optional<Address> address = Address::Parse(name)) {
    return Destination{address->ToString(), port, address};
  }
  const std::vector<std::string_view> labels = absl::StrSplit(name, '.');
  if (name.size() > kMaxNameBytes || !std::ranges::all_of(labels, IsLabel)) {
    return invalid("is not a host name or an IP address.");
  }
  if (EndsInNumber(name)) {
    return invalid("is not a plain IPv4 address: write four decimal numbers with no leading zero.");
  }
  return Destination{name, port, std::nullopt};
}

std::optional<Guard::Rule> Guard::ParseRule(std::string_view entry) {
  Rule rule;
  if (entry.contains("]:") || std::ranges::count(entry, ':') == 1) {
    const size_t colon = entry.rfind(':');
    uint32_t port = 0;
    if (!absl::SimpleAtoi(entry.substr(colon + 1), &port) || port == 0 || port > UINT16_MAX) {
      return std::nullopt;
    }
    rule.port = static_cast<uint16_t>(port);
    entry = entry.substr(0, colon);
  }
  rule.range = AddressRange::Parse(WithoutBrackets(entry));
  if (rule.range) return rule;

  const bool below = absl::ConsumePrefix(&entry, "*.");
  const absl::StatusOr<Destination> named = Destination::Parse(entry, 1);
  if (!named.ok() || named->address) return std::nullopt;
  rule.name = absl::StrCat(below ? "." : "", named->host);
  return rule;
}

absl::StatusOr<Guard> Guard::Allowing(std::span<const std::string> entries) {
  Guard guard;
  for (const std::string& entry : entries) {
    std::optional<Rule> rule = ParseRule(entry);
    if (!rule) {
      return absl::InvalidArgumentError(absl::StrCat(
          text::Quote(entry), " must be like 10.0.0.0/8, 127.0.0.1:8080, wiki.corp or *.corp"));
    }
    guard.rules_.push_back(*std::move(rule));
  }
  return guard;
}

bool Guard::AllowsName(const Destination& destination) const {
  return std::ranges::any_of(rules_, [&](const Rule& allowed) {
    if (allowed.range || (allowed.port != 0 && allowed.port != destination.port)) return false;
    return allowed.name.starts_with('.') ? destination.host.ends_with(allowed.name)
                                         : destination.host == allowed.name;
  });
}

absl::Status Guard::Check(const Destination& destination) const {
  if (destination.address) return Check(destination, *destination.address);
  // Such a name may yet lead into an allowed range.
  const bool has_ranges =
      std::ranges::any_of(rules_, [](const Rule& one) { return one.range.has_value(); });
  if (!IsLocalName(destination.host) || has_ranges || AllowsName(destination)) {
    return absl::OkStatus();
  }
  return NotPublic(destination);
}

absl::Status Guard::Check(const Destination& destination, Address address) const {
  const Reach reach = Classify(address);
  const auto holds = [&](const Rule& allowed) {
    return allowed.range && allowed.range->Contains(address) &&
           (allowed.port == 0 || allowed.port == destination.port);
  };
  if (reach == Reach::kPublic || (reach == Reach::kPrivate && AllowsName(destination)) ||
      std::ranges::any_of(rules_, holds)) {
    return absl::OkStatus();
  }
  return NotPublic(destination);
}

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
