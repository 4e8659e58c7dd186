#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>
#include <string_view>

#include "tollbox/iam/v1/iam.pb.h"

namespace tollbox::iam {

// "internal", "per_call", "account" or "external".
std::string BillingName(job::v1::Billing billing);
std::optional<job::v1::Billing> ParseBilling(std::string_view name);

// InvalidArgument says what is wrong.
absl::Status CheckGrant(const v1::Grant& grant);

// The key's holder, as other services know them.
job::v1::Caller CallerOf(const v1::Key& key);

}  // namespace tollbox::iam
