#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/postgres/database.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::iam {

struct ConfiguredKey {
  std::string grant;
  std::string secret;
  job::v1::Billing billing = job::v1::BILLING_UNSPECIFIED;
  bool admin = false;
};

// Reads "internal" or "per_call".
std::optional<job::v1::Billing> ParseBilling(std::string_view name);

// API keys, stored hashed. Calls block, and are safe from any thread.
class Keys {
 public:
  explicit Keys(postgres::Database& database) : database_(database) {}

  // Makes these the configuration's keys, in one step and for every replica: any other that it
  // once held stops working. A key keeps its id. REQUIRES: no two have the same secret.
  absl::Status Import(std::span<const ConfiguredKey> keys, absl::Time now);

  // Nothing, for a key that is unknown or revoked.
  absl::StatusOr<std::optional<job::v1::Caller>> Find(std::string_view secret);

 private:
  postgres::Database& database_;
};

}  // namespace tollbox::iam
