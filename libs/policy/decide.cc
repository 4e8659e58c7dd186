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

class Judge {
 public:
  // If `own` is `borrowed` from another tool, only its rules about the caller apply.
  Judge(const Call& call, const Section& own, const Section& shared, bool borrowed = false)
      : call_(call),
        facts_(call.Facts()),
        sections_{&own, &shared},
        borrowed_(borrowed ? &own : nullptr) {}

  Verdict Run(std::string allowed_by) && {
    if (const Rule* rule = FirstExcept(Match::kYes, &Section::require)) {
      Settle(Outcome::kDeny, *rule, "the policy requires " + Unmet(*rule, facts_));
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
  // The first rule of its kind that gives anything but `harmless`.
  const Rule* FirstExcept(Match harmless, std::vector<Rule> Section::* kind) {
    for (const Section* section : sections_) {
      for (const Rule& rule : section->*kind) {
        if (section == borrowed_ && !IsAboutTheCaller(rule)) continue;
        verdict_.steps.push_back({&rule, Test(rule, facts_)});
        if (verdict_.steps.back().match != harmless) return &rule;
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
    return limit.increment_from->Find(facts_).AsInteger().value_or(-1);
  }

  const Call& call_;
  const json::Value facts_;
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
  const auto leader = policy.leaders.find(call.tool);
  const bool follows = leader != policy.leaders.end();
  const std::string& judged_as = follows ? leader->second : call.tool;
  const auto listed = policy.tools.find(judged_as);
  const bool hidden = policy.hidden.contains(call.tool);
  if (hidden || (listed == policy.tools.end() && !policy.allow_by_default)) {
    return {.rule = hidden ? "hide" : "default",
            .message = absl::StrCat("the policy does not allow ",
                                    text::Quote(hidden ? call.tool : judged_as),
                                    hidden ? "" : "; ask the operator to list it under \"tools\"")};
  }
  if (listed == policy.tools.end()) return Judge(call, Section(), policy.all_tools).Run("default");
  return Judge(call, listed->second, policy.all_tools, follows).Run("tools." + judged_as);
}

}  // namespace tollbox::policy
