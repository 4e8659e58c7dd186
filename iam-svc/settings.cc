#include "iam-svc/settings.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/files/files.h"
#include "common/rpc/time.h"
#include "iam-svc/keys/grant.h"
#include "iam-svc/store/rows.h"

namespace tollbox::iam {
namespace {

constexpr size_t kMinKeyCharacters = 16;

// Why `secret` cannot be a key, if it cannot.
std::optional<std::string> FaultIn(const std::optional<std::string>& secret,
                                   std::span<const keys::NewKey> earlier) {
  if (!secret) return "must be set";
  if (secret->size() < kMinKeyCharacters || !std::ranges::all_of(*secret, absl::ascii_isgraph)) {
    return absl::StrCat("must hold one line of ", kMinKeyCharacters, " or more ASCII characters,",
                        " with no space; make one with `openssl rand -hex 32`");
  }
  const auto twin = std::ranges::find(earlier, *secret, &keys::NewKey::secret);
  if (twin == earlier.end()) return std::nullopt;
  return absl::StrCat("holds the same key as ", twin->grant.name(), "; give each its own");
}

std::optional<std::filesystem::path> ReadablePath(const config::Section& section,
                                                  std::string_view key) {
  const std::optional<std::filesystem::path> path = section.Path(key);
  if (!path) return std::nullopt;
  if (const absl::Status status = files::Read(*path).status(); !status.ok()) {
    section.Reject(key, absl::StrCat("is not usable: ", status.message()));
  }
  return std::filesystem::absolute(*path);
}

job::v1::Limits ReadCeilings(const config::Section& limits) {
  const auto number = [&](std::string_view key) {
    return limits.Integer(key, 0, {.min = 1, .max = 1 << 20});
  };
  job::v1::Limits ceilings;
  if (limits.Has("timeout")) {
    *ceilings.mutable_wall_time() = rpc::ToProto(limits.Duration("timeout", absl::Minutes(1)));
  }
  ceilings.set_memory_bytes(number("memory_mib") << 20);
  ceilings.set_disk_bytes(number("disk_mib") << 20);
  ceilings.set_output_bytes(number("output_mib") << 20);
  ceilings.set_processes(static_cast<int32_t>(number("processes")));
  return ceilings;
}

v1::Grant ReadGrant(const std::string& name, const config::Section& entry) {
  v1::Grant grant;
  grant.set_name(name);
  // The default is the one that gives nothing away.
  const std::optional<job::v1::Billing> billing = ParseBilling(entry.Text("billing", "per_call"));
  if (!billing) entry.Reject("billing", "must be internal, per_call, account or external");
  grant.set_billing(billing.value_or(job::v1::BILLING_PER_CALL));
  grant.set_account_id(entry.Text("account", ""));
  grant.set_external_protocol(entry.Text("protocol", ""));
  grant.set_admin(entry.Flag("admin", false));
  if (entry.Has("network")) {
    grant.set_network(entry.Flag("network", false) ? job::v1::NETWORK_PERMISSION_ALLOWED
                                                   : job::v1::NETWORK_PERMISSION_DENIED);
  }
  *grant.mutable_ceilings() = ReadCeilings(entry.Child("limits"));
  if (absl::Time expiry; entry.Has("expires")) {
    const std::string text = entry.Text("expires", "");
    if (!absl::ParseTime("%Y-%m-%d", text, &expiry, nullptr) &&
        !absl::ParseTime(absl::RFC3339_full, text, &expiry, nullptr)) {
      entry.Reject("expires", "must be a time such as 2027-03-01 or 2027-03-01T12:00:00Z");
    }
    *grant.mutable_expire_time() = ToTimestamp(expiry);
  }
  return grant;
}

void ReadKeys(const config::Section& section, Settings& settings) {
  for (const std::string& name : section.Keys()) {
    const config::Section entry = section.Child(name);
    const std::optional<std::string> secret = entry.Secret("key");
    if (const std::optional<std::string> fault = FaultIn(secret, settings.keys)) {
      entry.Reject(entry.Has("key_env") ? "key_env" : "key_file", *fault);
    }
    keys::NewKey key{secret.value_or(""), ReadGrant(name, entry)};
    if (const absl::Status valid = CheckGrant(key.grant); !valid.ok()) {
      section.Reject(name, absl::StrCat("is not valid: ", valid.message()));
    }
    if (const std::optional<std::filesystem::path> file = ReadablePath(entry, "policy_file")) {
      key.policy = file->native();
      settings.files.key_policies.insert(*file);
    }
    settings.keys.push_back(std::move(key));
  }
}

}  // namespace

absl::StatusOr<Settings> ReadSettings(const config::Section& config) {
  Settings settings{.database_url = config.TextOrSecret("database_url").value_or(""),
                    .files = {.policy = ReadablePath(config, "policy_file"),
                              .checks = ReadablePath(config, "checks_file")}};
  if (settings.database_url.empty()) config.Reject("database_url", "must be set");
  ReadKeys(config.Child("keys"), settings);
  AuthorizerOptions& options = settings.authorizer;
  options.free_calls_per_minute = config.Integer(
      "free_calls_per_minute", options.free_calls_per_minute, {.min = 0, .max = 1'000'000'000});
  options.approval_ttl = config.Duration("approval_ttl", options.approval_ttl);
  auto& [places, silence, internal_places] = settings.sessions;
  places = config.Integer("sessions_per_caller", places, {.min = 0, .max = 1000});
  if (config.Has("sessions_per_caller")) internal_places = places;
  silence = config.Duration("executor_silence", silence);
  ABSL_RETURN_IF_ERROR(config.Finish());
  return settings;
}

}  // namespace tollbox::iam
