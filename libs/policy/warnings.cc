#include "libs/policy/warnings.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

namespace tollbox::policy {
namespace {

enum class Access { kDenied, kRestricted, kOpen };

Access AccessTo(const Policy& policy, const std::string& tool) {
  const auto always = [](const Rule& rule) { return rule.conditions.empty(); };
  if (policy.hidden.contains(tool) || std::ranges::any_of(policy.all_tools.deny_if, always)) {
    return Access::kDenied;
  }
  const auto listed = policy.tools.find(tool);
  if (listed == policy.tools.end())
    return policy.allow_by_default ? Access::kOpen : Access::kDenied;
  const Section& own = listed->second;
  if (std::ranges::any_of(own.deny_if, always)) return Access::kDenied;
  const bool has_rules =
      !own.require.empty() || !own.deny_if.empty() || !own.require_approval_if.empty();
  return has_rules ? Access::kRestricted : Access::kOpen;
}

bool IsNamed(const Policy& policy, const std::string& tool) {
  return policy.hidden.contains(tool) || policy.tools.contains(tool);
}

}  // namespace

std::vector<std::string> Warnings(const Policy& policy, std::span<const Tool> tools) {
  std::vector<std::string> open_shells;
  for (const Tool& tool : tools) {
    if (tool.is_shell && AccessTo(policy, tool.name) == Access::kOpen) {
      open_shells.push_back(tool.name);
    }
  }
  std::vector<std::string> warnings;
  for (const Tool& tool : tools) {
    const Access access = AccessTo(policy, tool.name);
    // Leaving a shell out of an allow-list says nothing about what its author fears.
    if (tool.is_shell && access != Access::kOpen && IsNamed(policy, tool.name) &&
        !open_shells.empty()) {
      warnings.push_back(
          absl::StrCat(tool.name, access == Access::kDenied ? " is denied" : " has rules",
                       ", but the same commands can run through ",
                       absl::StrJoin(open_shells, " or "), "; give each shell the same rules"));
    }
    if (policy.hidden.contains(tool.name) && policy.tools.contains(tool.name)) {
      warnings.push_back(
          absl::StrCat(tool.name, " is hidden, so its entry under \"tools\" has no effect"));
    }
  }
  return warnings;
}

}  // namespace tollbox::policy
