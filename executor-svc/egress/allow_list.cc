#include "executor-svc/egress/allow_list.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <set>

#include "executor-svc/guest/protocol.h"
#include "libs/text/text.h"

namespace tollbox::executor::egress {
namespace {

constexpr const char* kPackageHosts[] = {"pypi.org", "files.pythonhosted.org",
                                         "registry.npmjs.org"};
constexpr const char* kLoopback = "127.0.0.1";
// The init has no privilege to listen below it.
constexpr uint16_t kFirstOrdinaryPort = 1024;

bool HasPort(std::string_view authority) {
  return authority.contains(':') && !authority.ends_with(']');
}

}  // namespace

absl::StatusOr<Destination> ParseAuthority(std::string_view authority, uint16_t default_port) {
  if (!HasPort(authority)) return Destination::Parse(authority, default_port);
  const size_t colon = authority.rfind(':');
  const std::string_view host = authority.substr(0, colon);
  if (HasPort(host)) return absl::InvalidArgumentError("An IPv6 address needs [brackets].");
  const uint32_t port = guest::ParseNumber(authority.substr(colon + 1)).value_or(0);
  return Destination::Parse(host, port <= UINT16_MAX ? static_cast<uint16_t>(port) : 0);
}

absl::StatusOr<AllowList::Rule> AllowList::ParseRule(std::string_view entry) {
  std::string_view authority = entry;
  const bool below = absl::ConsumePrefix(&authority, "*.");
  const absl::StatusOr<Destination> parsed = ParseAuthority(authority, 1);
  // A single word is more likely a misspelled preset than a host.
  if (!parsed.ok() || (below && parsed->address) ||
      entry.find_first_of(".:") == std::string_view::npos) {
    return absl::InvalidArgumentError(absl::StrCat(
        text::Quote(entry), " must be like packages, github.com, *.example.com or 10.0.0.5:8080"));
  }
  Rule rule = {.host = absl::StrCat(below ? "." : "", parsed->host),
               .port = HasPort(authority) ? parsed->port : uint16_t{0}};
  if (rule.host == "localhost") rule.host = kLoopback;
  if (rule.host == kLoopback &&
      (rule.port < kFirstOrdinaryPort || rule.port == guest::kProxyPort)) {
    return absl::InvalidArgumentError(absl::StrCat(text::Quote(entry), " needs a port of ",
                                                   kFirstOrdinaryPort, " or more, other than ",
                                                   guest::kProxyPort));
  }
  return rule;
}

absl::StatusOr<AllowList> AllowList::Parse(std::span<const std::string> entries) {
  AllowList list;
  for (const std::string& entry : entries) {
    if (entry == "packages") {
      list.hosts_.insert(list.hosts_.end(), std::begin(kPackageHosts), std::end(kPackageHosts));
    } else {
      list.hosts_.push_back(entry);
    }
  }
  std::vector<std::string> may_be_private;
  for (const std::string& entry : list.hosts_) {
    ABSL_ASSIGN_OR_RETURN(const Rule rule, ParseRule(entry));
    list.rules_.push_back(rule);
    if (rule.host.starts_with('.')) continue;
    const std::string host = rule.host.contains(':') ? "[" + rule.host + "]" : rule.host;
    for (const int port : rule.port != 0 ? std::vector<int>{rule.port} : std::vector{80, 443}) {
      may_be_private.push_back(absl::StrCat(host, ":", port));
    }
  }
  ABSL_ASSIGN_OR_RETURN(list.guard_, Guard::Allowing(may_be_private));
  return list;
}

absl::Status AllowList::Check(const Destination& destination) const {
  const auto covers = [&](const Rule& rule) {
    const bool web = destination.port == 80 || destination.port == 443;
    if (rule.port == 0 ? !web : rule.port != destination.port) return false;
    if (!rule.host.starts_with('.')) return destination.host == rule.host;
    return !destination.address && destination.host.ends_with(rule.host);
  };
  if (std::ranges::any_of(rules_, covers)) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat(destination.host, ":", destination.port,
                   " is not on the operator's list. This sandbox can reach only ",
                   absl::StrJoin(hosts_, ", "), "."));
}

absl::Status AllowList::CheckAuthority(std::string_view authority) const {
  ABSL_ASSIGN_OR_RETURN(Destination destination, ParseAuthority(authority, 0));
  if (destination.host == "localhost") destination.host = kLoopback;
  return Check(destination);
}

std::vector<uint16_t> AllowList::LoopbackPorts() const {
  std::set<uint16_t> ports;
  for (const Rule& rule : rules_) {
    if (rule.host == kLoopback) ports.insert(rule.port);
  }
  return {ports.begin(), ports.end()};
}

}  // namespace tollbox::executor::egress
