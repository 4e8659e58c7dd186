#include "iam-svc/decisions/subject.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "libs/policy/decide.h"

namespace tollbox::iam {
namespace {

constexpr size_t kMaxAddressBytes = 128;

// One IPv6 subscriber holds a whole /64, so that counts as one address.
std::string NetworkOf(std::string_view address) {
  address = absl::StripPrefix(address.substr(0, kMaxAddressBytes), "[");
  const std::string host(address.substr(0, address.find_first_of("%]")));
  in6_addr bytes{};
  if (inet_pton(AF_INET6, host.c_str(), &bytes) != 1) return std::string(address);

  std::array<char, INET6_ADDRSTRLEN> text{};
  if (IN6_IS_ADDR_V4MAPPED(&bytes)) {
    return inet_ntop(AF_INET, &bytes.s6_addr[12], text.data(), text.size());
  }
  std::fill_n(&bytes.s6_addr[8], 8, 0);
  return absl::StrCat(inet_ntop(AF_INET6, &bytes, text.data(), text.size()), "/64");
}

}  // namespace

bool IsAnonymous(const job::v1::Caller& caller) {
  return caller.key_id().empty() && caller.payer().empty();
}

std::string GrantOf(const job::v1::Caller& caller) {
  if (IsAnonymous(caller)) return "address:" + NetworkOf(caller.address());
  return caller.key_id().empty() ? policy::WalletGrant(caller.payer()) : caller.grant();
}

std::string SubjectOf(const job::v1::Caller& caller, policy::Scope scope) {
  if (scope == policy::Scope::kGlobal) return "";
  if (scope == policy::Scope::kPayer) {
    if (!caller.payer().empty()) return policy::WalletGrant(caller.payer());
    if (!caller.account_id().empty()) return "account:" + caller.account_id();
  }
  return GrantOf(caller);
}

}  // namespace tollbox::iam
