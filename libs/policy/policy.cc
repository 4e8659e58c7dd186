#include "libs/policy/policy.h"

#include <absl/strings/str_cat.h>

namespace tollbox::policy {

absl::Time Limit::WindowEnd(absl::Time now) const {
  return absl::UnixEpoch() + absl::Floor(now - absl::UnixEpoch(), window) + window;
}

Verdict Decide(const Policy& policy, std::string_view operation) {
  Verdict verdict{.allowed = policy.allow_by_default, .rule = "default"};
  if (const auto tool = policy.tools.find(operation); tool != policy.tools.end()) {
    verdict = {true, absl::StrCat("tools.", operation), tool->second.limits};
  }
  if (verdict.allowed) {
    verdict.limits.insert(verdict.limits.end(), policy.all_tools_limits.begin(),
                          policy.all_tools_limits.end());
  }
  return verdict;
}

}  // namespace tollbox::policy
