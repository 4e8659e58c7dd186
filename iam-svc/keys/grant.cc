#include "iam-svc/keys/grant.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "iam-svc/store/rows.h"

namespace tollbox::iam {
namespace {

constexpr size_t kMaxNameBytes = 128;
constexpr size_t kMaxProtocolBytes = 32;
constexpr int64_t kLastSecondOf9999 = 253'402'300'799;
// A receipt must not say that we saw a payment which was made elsewhere.
constexpr std::string_view kOwnProtocols[] = {"x402",   "mpp",      "erc7710",
                                              "credit", "internal", "none"};

absl::Status Wrong(const auto&... words) {
  return absl::InvalidArgumentError(absl::StrCat(words...));
}

absl::Status CheckBilling(const v1::Grant& grant) {
  if (!ParseBilling(BillingName(grant.billing()))) {
    return Wrong("billing must be internal, per_call, account or external");
  }
  const std::string& protocol = grant.external_protocol();
  if ((grant.billing() == job::v1::BILLING_ACCOUNT) == grant.account_id().empty()) {
    return Wrong("billing \"account\" and an account's id go together");
  }
  if ((grant.billing() == job::v1::BILLING_EXTERNAL) == protocol.empty()) {
    return Wrong("billing \"external\" and a protocol, such as acp, go together");
  }
  const auto plain = [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); };
  if (protocol.size() > kMaxProtocolBytes || !std::ranges::all_of(protocol, plain) ||
      std::ranges::contains(kOwnProtocols, protocol)) {
    return Wrong("the protocol must be a short word in lower case, and none of Tollbox's own");
  }
  return grant.account_id().empty() ? absl::OkStatus()
                                    : CheckId("the account's id", grant.account_id());
}

absl::Status CheckCeilings(const job::v1::Limits& limits) {
  constexpr int64_t kMib = 1 << 20;
  const struct {
    std::string_view name;
    bool is_set;
    int64_t value, least, most;
  } ranges[] = {
      {"the timeout, in seconds,", limits.has_wall_time(), limits.wall_time().seconds(), 1, 86'400},
      {"memory, in MiB,", limits.memory_bytes() != 0, limits.memory_bytes() / kMib, 16, kMib},
      {"disk, in MiB,", limits.disk_bytes() != 0, limits.disk_bytes() / kMib, 2, kMib},
      {"output, in MiB,", limits.output_bytes() != 0, limits.output_bytes() / kMib, 1, kMib},
      {"processes", limits.processes() != 0, limits.processes(), 1, 32'768},
  };
  for (const auto& [name, is_set, value, least, most] : ranges) {
    if (is_set && (value < least || value > most)) {
      return Wrong(name, " must be from ", least, " to ", most);
    }
  }
  if (limits.has_cpu_time() || limits.kept_output_bytes() != 0 || limits.artifact_bytes() != 0) {
    return Wrong("a grant sets only the wall time, memory, processes, disk and output");
  }
  return absl::OkStatus();
}

}  // namespace

std::string BillingName(job::v1::Billing billing) {
  return absl::AsciiStrToLower(absl::StripPrefix(job::v1::Billing_Name(billing), "BILLING_"));
}

std::optional<job::v1::Billing> ParseBilling(std::string_view name) {
  job::v1::Billing billing{};
  const bool known = job::v1::Billing_Parse("BILLING_" + absl::AsciiStrToUpper(name), &billing);
  return known && billing != job::v1::BILLING_UNSPECIFIED ? std::optional(billing) : std::nullopt;
}

absl::Status CheckGrant(const v1::Grant& grant) {
  if (grant.name().empty() || grant.name().size() > kMaxNameBytes ||
      std::ranges::any_of(grant.name(), absl::ascii_iscntrl)) {
    return Wrong("a grant's name must be one line of 1 to ", kMaxNameBytes, " bytes");
  }
  if (!job::v1::NetworkPermission_IsValid(grant.network())) return Wrong("network is unknown");
  if (grant.expire_time().seconds() < 0 || grant.expire_time().seconds() > kLastSecondOf9999) {
    return Wrong("the expiry must be a time from 1970 to 9999");
  }
  ABSL_RETURN_IF_ERROR(CheckBilling(grant));
  return CheckCeilings(grant.ceilings());
}

job::v1::Caller CallerOf(const v1::Key& key) {
  const v1::Grant& grant = key.grant();
  job::v1::Caller caller;
  caller.set_key_id(key.id());
  caller.set_grant(grant.name());
  caller.set_billing(grant.billing());
  caller.set_admin(grant.admin());
  caller.set_account_id(grant.account_id());
  caller.set_external_protocol(grant.external_protocol());
  caller.set_network(grant.network());
  *caller.mutable_ceilings() = grant.ceilings();
  caller.set_policy(key.policy());
  return caller;
}

}  // namespace tollbox::iam
