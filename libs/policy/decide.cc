#include "libs/policy/decide.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "libs/evm/dollars.h"
#include "libs/text/text.h"

namespace tollbox::policy {
namespace {

// "No" if any condition fails, whatever the types that the others met.
Match Test(const Rule& rule, const json::Value& facts) {
  Match all = Match::kYes;
  for (const Condition& condition : rule.conditions) {
    const Match match = condition.Test(facts);
    if (match == Match::kNo) return match;
    if (match == Match::kWrongType) all = match;
  }
  return all;
}

// What the caller can change. Lists of payers and grants are the operator's business.
std::string Unmet(const Rule& rule, const json::Value& facts) {
  for (const Condition& condition : rule.conditions) {
    if (condition.Test(facts) == Match::kYes) continue;
    const std::string& path = condition.path().text();
    return path == "payer" || path == "grant" ? "another " + path : condition.ToString();
  }
  return "";
}

// Whether it holds for a caller whatever they ask.
bool IsAboutTheCaller(const Rule& rule) {
  return std::ranges::all_of(rule.conditions, [](const Condition& condition) {
    return condition.path().text() == "grant" || condition.path().text() == "payer";
  });
}

bool DeniesAll(const Section& section) {
  return std::ranges::any_of(section.deny_if,
                             [](const Rule& rule) { return rule.conditions.empty(); });
}

bool TestsPath(const Section& section, std::string_view start) {
  for (const auto* rules : {&section.require, &section.deny_if, &section.require_approval_if}) {
    for (const Rule& rule : *rules) {
      for (const Condition& condition : rule.conditions) {
        if (condition.path().text().starts_with(start)) return true;
      }
    }
  }
  return std::ranges::any_of(section.limits, [&](const Limit& limit) {
    return limit.increment_from && limit.increment_from->text().starts_with(start);
  });
}

// The tool whose place in the policy says whether this one is allowed at all.
const std::string& LeaderOf(const Policy& policy, const std::string& tool) {
  const auto leader = policy.leaders.find(tool);
  return leader == policy.leaders.end() ? tool : leader->second;
}

// The tool whose section of the policy holds for this one.
std::string RuledAs(const Policy& policy, const std::string& tool) {
  const std::string& leader = LeaderOf(policy, tool);
  return policy.under_shell.contains(leader) ? kShell : leader;
}

// Whether its code is held to the rules and limits of a tool that runs commands.
bool IsRuledAsCommand(const Policy& policy, const std::string& tool) {
  return policy.under_shell.contains(tool) || policy.free_form.contains(tool);
}

// The place in the policy that cannot judge this tool's code unless it is a command, if any.
std::string NeedsCommand(const Policy& policy, const std::string& tool) {
  if (!IsRuledAsCommand(policy, tool)) return "";
  const Section* section = SectionFor(policy, tool);
  if (section != nullptr && TestsPath(*section, "args")) return "tools." + RuledAs(policy, tool);
  return TestsPath(policy.all_tools, "args.command") ? "all_tools" : "";
}

// The place in the policy that cannot judge this call unless it names one file, if any.
std::string NeedsPath(const Policy& policy, const Call& call) {
  if (!policy.path_tools.contains(call.tool) || !call.arguments["path"].IsNull()) return "";
  const auto own = policy.tools.find(call.tool);
  if (own != policy.tools.end() && TestsPath(own->second, "args.path")) return "tools." + call.tool;
  return TestsPath(policy.all_tools, "args.path") ? "all_tools" : "";
}

class Evaluator {
 public:
  // `shell_facts` are those of the call as kShell would take it, if the tool is under kShell's
  // rules. If `own` is `borrowed`, only its rules about the caller apply.
  Evaluator(const Call& call, const Section& own, json::Value shell_facts, const Section& shared,
            bool borrowed)
      : call_(call),
        shell_facts_(std::move(shell_facts)),
        sections_{&own, &shared},
        borrowed_(borrowed ? &own : nullptr) {}

  Verdict Run(std::string allowed_by) && {
    if (const Rule* rule = FirstExcept(Match::kYes, &Section::require)) {
      Settle(Outcome::kDeny, *rule, "the policy requires " + Unmet(*rule, *facts_));
    } else if (const Rule* rule = FirstExcept(Match::kNo, &Section::deny_if)) {
      Settle(Outcome::kDeny, *rule,
             verdict_.steps.back().match == Match::kYes
                 ? "the policy forbids this call"
                 : "an argument is not of the type that the policy tests");
    } else if (AddCharges()) {
      verdict_.outcome = Outcome::kAllow;
      verdict_.rule = std::move(allowed_by);
      if (const Rule* rule = FirstExcept(Match::kNo, &Section::require_approval_if)) {
        Settle(Outcome::kRequireApproval, *rule, "this call needs an operator's approval");
      }
    }
    return std::move(verdict_);
  }

 private:
  void Enter(const Section* section) {
    facts_ = section == sections_[0] && !shell_facts_.IsNull() ? &shell_facts_ : &call_facts_;
  }

  // The first rule of its kind that gives anything but `harmless`.
  const Rule* FirstExcept(Match harmless, std::vector<Rule> Section::* kind) {
    for (const Section* section : sections_) {
      Enter(section);
      for (const Rule& rule : section->*kind) {
        if (section == borrowed_ && !IsAboutTheCaller(rule)) continue;
        Match match = Test(rule, *facts_);
        // A rule for all tools that would stop a command as `exec` stops it by any other route.
        if (harmless == Match::kNo && match == harmless && section == sections_[1] &&
            !shell_facts_.IsNull()) {
          match = Test(rule, shell_facts_);
        }
        verdict_.steps.push_back({&rule, match});
        if (match != harmless) return &rule;
      }
    }
    return nullptr;
  }

  void Settle(Outcome outcome, const Rule& rule, std::string_view stock_message) {
    verdict_.outcome = outcome;
    verdict_.rule = rule.place;
    verdict_.message =
        rule.message.empty() ? absl::StrCat(stock_message, " (", rule.place, ")") : rule.message;
  }

  // False, with a denial, if the call could never fit a limit.
  bool AddCharges() {
    for (const Section* section : sections_) {
      if (section == borrowed_) continue;
      Enter(section);
      for (const Limit& limit : section->limits) {
        if (call_.prepays && limit.counts_money && section == sections_[1]) continue;
        const int64_t amount = AmountFor(limit);
        if (amount >= 0 && amount <= limit.max) {
          verdict_.charges.push_back({limit, amount});
          continue;
        }
        verdict_.charges.clear();
        Settle(Outcome::kDeny, {.place = limit.place},
               amount < 0 ? limit.increment_from->text() + " must be a whole number, 0 or more"
                          : "this call alone is over the limit of " + limit.ToString());
        return false;
      }
    }
    return true;
  }

  int64_t AmountFor(const Limit& limit) const {
    if (limit.counts_money) return std::max<int64_t>(call_.price, 0);
    if (!limit.increment_from) return limit.increment;
    return limit.increment_from->Find(*facts_).AsInteger().value_or(-1);
  }

  const Call& call_;
  const json::Value call_facts_ = call_.Facts();
  const json::Value shell_facts_;
  // Those of the section that was last looked at.
  const json::Value* facts_ = nullptr;
  const Section* const sections_[2];
  const Section* const borrowed_;
  Verdict verdict_;
};

}  // namespace

json::Value Call::Facts() const {
  return json::Object{{"tool", tool},
                      {"args", arguments},
                      {"dryRun", dry_run},
                      {"grant", grant},
                      {"payer", payer.empty() ? json::Value() : absl::AsciiStrToLower(payer)},
                      {"price", json::Number{evm::FormatDollars(price)}}};
}

std::string WalletGrant(std::string_view payer) { return "wallet:" + absl::AsciiStrToLower(payer); }

Verdict Decide(const Policy& policy, const Call& call) {
  const std::string& leader = LeaderOf(policy, call.tool);
  const bool listed = policy.tools.contains(leader);
  const bool hidden = policy.hidden.contains(call.tool);
  if (hidden || (!listed && !policy.allow_by_default)) {
    return {.rule = hidden ? "hide" : "default",
            .message =
                absl::StrCat("the policy does not allow ", text::Quote(hidden ? call.tool : leader),
                             hidden ? "" : "; ask the operator to list it under \"tools\"")};
  }
  if (std::string place = NeedsPath(policy, call); !place.empty()) {
    return {.rule = std::move(place),
            .message =
                "the policy's rules on paths cannot be applied to a whole folder or archive; "
                "name one file at a time"};
  }
  const Section* section = SectionFor(policy, call.tool);
  json::Value shell_facts;
  const bool as_command = IsRuledAsCommand(policy, call.tool);
  if (as_command) {
    const std::string shell = RuledAs(policy, call.tool);
    const auto tool = policy.under_shell.find(call.tool);
    const std::optional<Call> as_shell =
        tool == policy.under_shell.end() ? std::nullopt : AsShellCall(tool->second, call);
    if (!as_shell && RefusesBareCode(policy, call.tool)) {
      return {.rule = NeedsCommand(policy, call.tool),
              .message = absl::StrCat("the policy's rules on ", shell,
                                      " cannot be applied to this code; ask the operator to list ",
                                      text::Quote(call.tool), " under \"tools\"")};
    }
    shell_facts = as_shell.value_or(call).Facts();
    shell_facts.Set("tool", shell);
  }
  const Section none;
  return Evaluator(call, section ? *section : none, std::move(shell_facts), policy.all_tools,
                   leader != call.tool && !as_command)
      .Run(listed ? "tools." + leader : "default");
}

const Section* SectionFor(const Policy& policy, const std::string& tool) {
  const auto listed = policy.tools.find(RuledAs(policy, tool));
  return listed == policy.tools.end() ? nullptr : &listed->second;
}

bool AlwaysRefuses(const Policy& policy, const std::string& tool) {
  if (policy.hidden.contains(tool) || DeniesAll(policy.all_tools)) return true;
  if (!policy.allow_by_default && !policy.tools.contains(LeaderOf(policy, tool))) return true;
  const Section* section = SectionFor(policy, tool);
  if (section != nullptr && DeniesAll(*section)) return true;
  return RefusesBareCode(policy, tool) &&
         (policy.free_form.contains(tool) || policy.under_shell.at(tool).as_shell == nullptr);
}

bool RefusesBareCode(const Policy& policy, const std::string& tool) {
  return !NeedsCommand(policy, tool).empty();
}

std::optional<Call> AsShellCall(const Tool& tool, Call call) {
  if (tool.as_shell == nullptr) return std::nullopt;
  call.tool = kShell;
  call.arguments = tool.as_shell(call.arguments);
  return call.arguments.IsNull() ? std::nullopt : std::optional(std::move(call));
}

}  // namespace tollbox::policy
