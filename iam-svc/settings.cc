#include "iam-svc/settings.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/files/files.h"
#include "libs/policy/parse.h"
#include "operations/catalog.h"

namespace tollbox::iam {
namespace {

constexpr size_t kMinKeyCharacters = 16;
constexpr size_t kMaxNameBytes = 128;

// Why `secret` cannot be a key, if it cannot.
std::optional<std::string> FaultIn(const std::optional<std::string>& secret,
                                   std::span<const ConfiguredKey> earlier) {
  if (!secret) return "must be set";
  if (secret->size() < kMinKeyCharacters || !std::ranges::all_of(*secret, absl::ascii_isgraph)) {
    return absl::StrCat("must hold one line of ", kMinKeyCharacters, " or more ASCII characters,",
                        " with no space; make one with `openssl rand -hex 32`");
  }
  const auto twin = std::ranges::find(earlier, *secret, &ConfiguredKey::secret);
  if (twin == earlier.end()) return std::nullopt;
  return absl::StrCat("holds the same key as ", twin->grant, "; give each its own");
}

std::vector<ConfiguredKey> ReadKeys(const config::Section& section) {
  std::vector<ConfiguredKey> keys;
  for (const std::string& name : section.Keys()) {
    if (name.empty() || name.size() > kMaxNameBytes) {
      section.Reject(name, absl::StrCat("must be a name of 1 to ", kMaxNameBytes, " bytes"));
    }
    const config::Section entry = section.Child(name);
    const std::optional<std::string> secret = entry.Secret("key");
    if (const std::optional<std::string> fault = FaultIn(secret, keys)) {
      entry.Reject(entry.Has("key_env") ? "key_env" : "key_file", *fault);
    }
    // The default is the one that gives nothing away.
    const std::optional<job::v1::Billing> billing = ParseBilling(entry.Text("billing", "per_call"));
    if (!billing) entry.Reject("billing", "must be internal or per_call");
    keys.push_back({name, secret.value_or(""), billing.value_or(job::v1::BILLING_UNSPECIFIED),
                    entry.Flag("admin", false)});
  }
  return keys;
}

}  // namespace

absl::StatusOr<Settings> ReadSettings(const config::Section& config) {
  Settings settings{.database_url = config.TextOrSecret("database_url").value_or(""),
                    .keys = ReadKeys(config.Child("keys"))};
  if (settings.database_url.empty()) config.Reject("database_url", "must be set");
  Rules& rules = settings.rules;
  rules.free_calls_per_minute = config.Integer("free_calls_per_minute", rules.free_calls_per_minute,
                                               {.min = 0, .max = 1'000'000'000});
  const std::optional<std::filesystem::path> policy_file = config.Path("policy_file");
  const absl::StatusOr<std::string> text = policy_file ? files::Read(*policy_file) : std::string();
  if (!text.ok()) {
    config.Reject("policy_file", absl::StrCat("is not usable: ", text.status().message()));
  }
  ABSL_RETURN_IF_ERROR(config.Finish());

  if (policy_file) {
    ABSL_ASSIGN_OR_RETURN(rules.policy,
                          policy::Parse(policy_file->string(), *text, operations::Names()));
  }
  return settings;
}

}  // namespace tollbox::iam
