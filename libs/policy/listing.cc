#include "libs/policy/listing.h"

#include <algorithm>

namespace tollbox::policy {
namespace {

bool DeniesAll(const Section& section) {
  return std::ranges::any_of(section.deny_if,
                             [](const Rule& rule) { return rule.conditions.empty(); });
}

}  // namespace

bool AlwaysRefuses(const Policy& policy, const std::string& tool) {
  if (policy.hidden.contains(tool) || DeniesAll(policy.all_tools)) return true;
  const auto leader = policy.leaders.find(tool);
  const auto listed = policy.tools.find(leader == policy.leaders.end() ? tool : leader->second);
  return listed == policy.tools.end() ? !policy.allow_by_default : DeniesAll(listed->second);
}

}  // namespace tollbox::policy
