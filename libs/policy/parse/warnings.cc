
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include "libs/policy/decide.h"
#include "libs/policy/parse/parse.h"

namespace tollbox::policy {
namespace {

enum class Access { kDenied, kRestricted, kOpen };

Access AccessTo(const Policy& policy, const std::string& tool) {
  if (AlwaysRefuses(policy, tool)) return Access::kDenied;
  const Section* own = SectionFor(policy, tool);
  const bool has_rules = own != nullptr && (!own->require.empty() || !own->deny_if.empty() ||
                                            !own->require_approval_if.empty());
  return has_rules ? Access::kRestricted : Access::kOpen;
}

bool IsShell(const Tool& tool) { return tool.name == kShell || tool.as_shell != nullptr; }

bool IsNamed(const Policy& policy, const std::string& tool) {
  return policy.hidden.contains(tool) || policy.tools.contains(tool);
}

// Text pasted from a page or a word processor looks right, and matches nothing that agents send.
void WarnOfPastedText(const Section& section, std::vector<std::string>& warnings) {
  constexpr std::pair<std::string_view, std::string_view> kLookalikes[] = {
      {"\u00A0", "a no-break space"}, {"\u200B", "a zero-width space"}, {"\u2013", "an en dash"},
      {"\u2018", "a curly quote"},    {"\u201C", "a curly quote"},
  };
  static const LazyRE2 kScriptPattern = {"/.+/(i|g|gi|ig)"};
  for (const auto* rules : {&section.require, &section.deny_if, &section.require_approval_if}) {
    for (const Rule& rule : *rules) {
      std::string text;
      for (const Condition& condition : rule.conditions) {
        text += condition.ToString();
        if (condition.op() == Operator::kRegex &&
            RE2::FullMatch(condition.operand().Text(), *kScriptPattern)) {
          warnings.push_back(absl::StrCat(
              rule.place,
              " has a pattern in slashes, which are matched too; for /a/i, write (?i)a"));
        }
      }
      for (const auto& [character, name] : kLookalikes) {
        if (!text.contains(character)) continue;
        warnings.push_back(
            absl::StrCat(rule.place, " has ", name, "; if it was pasted, retype it"));
      }
    }
  }
}

}  // namespace

std::vector<std::string> Warnings(const Policy& policy, std::span<const Tool> tools) {
  std::vector<std::string> open_shells;
  for (const Tool& tool : tools) {
    if (IsShell(tool) && AccessTo(policy, tool.name) == Access::kOpen) {
      open_shells.push_back(tool.name);
    }
  }
  std::vector<std::string> warnings;
  for (const Tool& tool : tools) {
    const Access access = AccessTo(policy, tool.name);
    // Leaving a shell out of an allow-list says nothing about what its author fears.
    if (IsShell(tool) && access != Access::kOpen && IsNamed(policy, tool.name) &&
        !open_shells.empty()) {
      warnings.push_back(
          absl::StrCat(tool.name, access == Access::kDenied ? " is denied" : " has rules",
                       ", but the same commands can run through ",
                       absl::StrJoin(open_shells, " or "), "; give each shell the same rules"));
    }
    const bool may_lack_command =
        tool.runs_code && !AsShellCall(tool, {.arguments = json::Object()});
    if (may_lack_command && RefusesBareCode(policy, tool.name) && !AlwaysRefuses(policy, kShell) &&
        policy.allow_by_default && !policy.hidden.contains(tool.name)) {
      warnings.push_back(
          absl::StrCat("code sent to ", tool.name, " is refused, since the rules on ", kShell,
                       " cannot be applied to it; list it under \"tools\" or \"hide\""));
    }
    if (policy.hidden.contains(tool.name) && policy.tools.contains(tool.name)) {
      warnings.push_back(
          absl::StrCat(tool.name, " is hidden, so its entry under \"tools\" has no effect"));
    }
  }
  for (const auto& [_, section] : policy.tools) WarnOfPastedText(section, warnings);
  WarnOfPastedText(policy.all_tools, warnings);
  return warnings;
}

}  // namespace tollbox::policy
