#include "executor-svc/egress/guard.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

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

}  // namespace tollbox::executor::egress
