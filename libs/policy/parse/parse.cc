#include "libs/policy/parse/parse.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <algorithm>

#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "libs/policy/parse/read_condition.h"
#include "libs/text/text.h"

namespace tollbox::policy {
namespace {

constexpr size_t kMaxCounterNameBytes = 128;
constexpr int64_t kMaxWindowSeconds = 366 * 24 * 3600;

// Such as "minute", "1m", "24 hours" or "60", which is seconds.
std::optional<absl::Duration> ParseWindow(std::string_view text) {
  static const LazyRE2 kWindow = {
      R"(\s*(\d{0,8})\s*(|s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)\s*)"};
  std::string digits, unit;
  int64_t seconds = 1;
  if (!RE2::FullMatch(text, *kWindow, &digits, &unit) || (digits.empty() && unit.empty()) ||
      (!digits.empty() && !absl::SimpleAtoi(digits, &seconds))) {
    return std::nullopt;
  }
  for (const auto& [letter, length] : {std::pair{'m', 60}, {'h', 3600}, {'d', 86'400}}) {
    if (unit.starts_with(letter)) seconds *= length;
  }
  if (seconds < 1 || seconds > kMaxWindowSeconds) return std::nullopt;
  return absl::Seconds(seconds);
}

absl::StatusOr<absl::Duration> ReadWindow(const Field& field) {
  const std::optional<int64_t> seconds = field.value().AsInteger();
  const std::optional<absl::Duration> window =
      ParseWindow(seconds ? absl::StrCat(*seconds) : field.value().Text());
  if (window) return *window;
  return field.MustBe(R"("minute", "hour", "day", "15m" or a number of seconds, up to a year)");
}

absl::StatusOr<Scope> ReadScope(const Field& field) {
  if (!field.IsSet()) return Scope::kGrant;
  ABSL_ASSIGN_OR_RETURN(const std::string name, field.OneOf(WordList{"grant", "payer", "global"}));
  if (name == "grant") return Scope::kGrant;
  return name == "payer" ? Scope::kPayer : Scope::kGlobal;
}

absl::StatusOr<int64_t> ReadDollars(const Field& field) {
  const json::Number* number = field.value().AsNumber();
  const int64_t units =
      evm::ParseDollars(number ? number->literal : field.value().Text()).value_or(0);
  if (units > 0) return units;
  return field.MustBe("dollars, more than 0, such as 0.50");
}

// Sets what the limit counts, and how many of them it allows.
absl::Status ReadMeasure(const Field& field, std::span<const json::Value> schemas, Limit& limit) {
  const Field source = field["increment_from"];
  const Field increment = field["increment"];
  if (source.IsSet() && increment.IsSet()) return field.Refuse("has two increments; keep one");
  limit.counts_money = source.value().Text() == "price";
  const json::Value most = field["max"].value();
  if (!source.IsSet() && ((most.AsNumber() && !most.AsInteger()) || most.Text().contains('$'))) {
    return field["max"].Refuse(R"(counts whole calls; for dollars, add "increment_from": "price")");
  }
  ABSL_ASSIGN_OR_RETURN(limit.max,
                        limit.counts_money ? ReadDollars(field["max"]) : field["max"].Integer(1));
  if (increment.IsSet()) {
    ABSL_ASSIGN_OR_RETURN(limit.increment, increment.Integer(1));
  } else if (source.IsSet() && !limit.counts_money) {
    if (!source.value().Text().starts_with("args.")) {
      return source.MustBe(R"("price", or an argument such as "args.timeout_ms")");
    }
    ABSL_ASSIGN_OR_RETURN(limit.increment_from, ReadNumberPath(source, schemas));
  }
  return absl::OkStatus();
}

absl::StatusOr<Limit> ReadLimit(const Field& field, std::span<const json::Value> schemas) {
  ABSL_RETURN_IF_ERROR(field.HasOnlyKeys(
      {"counter", "window", "max", "scope", "increment", "increment_from", "on_deny"}));
  Limit limit{.place = field.path(), .counter = std::string(field["counter"].value().Text())};
  if (limit.counter.empty() || limit.counter.size() > kMaxCounterNameBytes) {
    return field["counter"].MustBe(absl::StrCat("a name of 1 to ", kMaxCounterNameBytes, " bytes"));
  }
  ABSL_ASSIGN_OR_RETURN(limit.window, ReadWindow(field["window"]));
  ABSL_ASSIGN_OR_RETURN(limit.scope, ReadScope(field["scope"]));
  ABSL_ASSIGN_OR_RETURN(limit.message, field["on_deny"].Text());
  ABSL_RETURN_IF_ERROR(ReadMeasure(field, schemas, limit));
  return limit;
}

// {max, window}, or "5/hour". Its counter has no name.
absl::StatusOr<Limit> ReadRateLimit(const Field& field) {
  Limit limit{.place = field.path()};
  if (field.value().AsObject()) {
    ABSL_RETURN_IF_ERROR(field.HasOnlyKeys({"max", "window", "scope"}));
    ABSL_ASSIGN_OR_RETURN(limit.max, field["max"].Integer(1));
    ABSL_ASSIGN_OR_RETURN(limit.window, ReadWindow(field["window"]));
    ABSL_ASSIGN_OR_RETURN(limit.scope, ReadScope(field["scope"]));
    return limit;
  }
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(field.value().Text(), absl::MaxSplits('/', 1));
  const std::optional<absl::Duration> window = ParseWindow(parts.second);
  if (!window || !absl::SimpleAtoi(parts.first, &limit.max) || limit.max < 1) {
    return field.MustBe(R"(like {"max": 10, "window": 60} or "10/minute")");
  }
  limit.window = *window;
  return limit;
}

std::string CounterId(std::string_view owner, const Limit& limit) {
  constexpr std::string_view kScopes[] = {"grant", "payer", "global"};
  std::string unit = limit.counts_money ? "price" : "calls";
  if (limit.increment_from) unit = limit.increment_from->text();
  return absl::StrCat(owner, "/", limit.counter, "/", absl::ToInt64Seconds(limit.window), "/",
                      kScopes[std::to_underlying(limit.scope)], "/", unit);
}

// Reads a section's `limits` and `rate_limit`. `owner` keeps its counters apart from those of other
// sections, and `schemas` are those of the facts of the calls that it covers.
absl::StatusOr<std::vector<Limit>> ReadLimits(const Field& section, std::string_view owner,
                                              std::span<const json::Value> schemas) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Field> items, section["limits"].Items());
  std::vector<Limit> limits;
  for (const Field& item : items) {
    ABSL_ASSIGN_OR_RETURN(Limit limit, ReadLimit(item, schemas));
    limit.counter = CounterId(owner, limit);
    const auto twin = std::ranges::find(limits, limit.counter, &Limit::counter);
    if (twin != limits.end()) {
      return item.Refuse(absl::StrCat("has the counter and window of ", twin->place, "; keep one"));
    }
    limits.push_back(std::move(limit));
  }
  if (const Field rate_limit = section["rate_limit"]; rate_limit.IsSet()) {
    ABSL_ASSIGN_OR_RETURN(Limit limit, ReadRateLimit(rate_limit));
    limit.counter = CounterId(owner, limit);
    if (!section["action"].IsSet()) limit.message = section["reason"].value().Text();
    limits.push_back(std::move(limit));
  }
  return limits;
}

using Schemas = std::span<const json::Value>;

// MCP allows no dot in a name, so there "sandbox.run" is "sandbox_run".
const Tool* FindTool(std::span<const Tool> tools, std::string_view name) {
  const auto found = std::ranges::find_if(tools, [&](const Tool& tool) {
    return tool.name == name || absl::StrReplaceAll(tool.name, {{".", "_"}}) == name;
  });
  return found == tools.end() ? nullptr : &*found;
}

absl::Status UnknownTool(const Field& place, std::string_view name, std::span<const Tool> tools) {
  WordList known;
  for (const Tool& tool : tools) known.push_back(tool.name);
  return place.Refuse(absl::StrCat(
      "names an unknown tool ", text::Quote(name),
      name == "*" ? "; rules for every tool go under \"all_tools\"" : Advice(name, known)));
}

// Intercept, whose conditions ours are, keeps every kind of rule in one list.
absl::Status RefuseInterceptRules(const Field& parent) {
  if (!parent["rules"].IsSet()) return absl::OkStatus();
  return parent["rules"].Refuse(
      R"(is Intercept's form. Here, under the tool's name in "tools", list each rule that has )"
      R"("conditions" under "require"; write "action": "deny" or "rate_limit" on the tool itself, )"
      R"(with "reason" for "on_deny"; and write a "state" counter as an item of "limits", with )"
      R"(its "max")");
}

// {conditions, on_deny}, or one bare condition.
absl::StatusOr<Rule> ReadRule(const Field& field, Schemas schemas) {
  Rule rule{.place = field.path()};
  std::vector<Field> conditions = {field};
  if (!field["path"].IsSet() && !field["op"].IsSet()) {
    ABSL_RETURN_IF_ERROR(field.HasOnlyKeys({"conditions", "on_deny", "reason", "name"}));
    if (!field["conditions"].IsSet()) {
      return field["conditions"].MustBe("a list, which may be empty to match every call");
    }
    ABSL_ASSIGN_OR_RETURN(conditions, field["conditions"].Items());
    ABSL_ASSIGN_OR_RETURN(rule.message,
                          field[field["on_deny"].IsSet() ? "on_deny" : "reason"].Text());
  }
  for (const Field& item : conditions) {
    ABSL_ASSIGN_OR_RETURN(Condition condition, ReadCallCondition(item, schemas));
    rule.conditions.push_back(std::move(condition));
  }
  return rule;
}

absl::StatusOr<std::vector<Rule>> ReadRules(const Field& list, Schemas schemas) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Field> items, list.Items());
  std::vector<Rule> rules;
  for (const Field& item : items) {
    ABSL_ASSIGN_OR_RETURN(rules.emplace_back(), ReadRule(item, schemas));
  }
  return rules;
}

// `action` is short for a rule with no conditions.
absl::Status ReadAction(const Field& field, Section& section) {
  ABSL_ASSIGN_OR_RETURN(const std::string reason, field["reason"].Text());
  if (!field["action"].IsSet()) {
    if (reason.empty() || field["rate_limit"].IsSet()) return absl::OkStatus();
    return field["reason"].Refuse("has no \"action\" to explain; add one, such as \"deny\"");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string action,
                        field["action"].OneOf(WordList{"allow", "deny", "require_approval"}));
  const Rule always{.place = field["action"].path(), .message = reason};
  if (action == "deny") section.deny_if.push_back(always);
  if (action == "require_approval") section.require_approval_if.push_back(always);
  return absl::OkStatus();
}

absl::StatusOr<Section> ReadSection(const Field& field, std::string_view owner, Schemas schemas) {
  if (!field.IsSet()) return field.MustBe("an object ({} allows the tool)");
  ABSL_RETURN_IF_ERROR(RefuseInterceptRules(field));
  ABSL_RETURN_IF_ERROR(field.HasOnlyKeys(
      {"require", "deny_if", "require_approval_if", "limits", "action", "reason", "rate_limit"}));
  Section section;
  ABSL_ASSIGN_OR_RETURN(section.require, ReadRules(field["require"], schemas));
  ABSL_ASSIGN_OR_RETURN(section.deny_if, ReadRules(field["deny_if"], schemas));
  ABSL_ASSIGN_OR_RETURN(section.require_approval_if,
                        ReadRules(field["require_approval_if"], schemas));
  ABSL_ASSIGN_OR_RETURN(section.limits, ReadLimits(field, owner, schemas));
  ABSL_RETURN_IF_ERROR(ReadAction(field, section));
  return section;
}

absl::Status ReadTools(const Field& field, std::span<const Tool> tools, Policy& policy) {
  if (!field.IsSet()) return absl::OkStatus();
  if (!field.value().AsObject()) return field.MustBe("an object");
  for (const auto& [name, _] : *field.value().AsObject()) {
    const Tool* tool = FindTool(tools, name);
    if (tool == nullptr) return UnknownTool(field[name], name, tools);
    if (policy.tools.contains(tool->name)) {
      return field[name].Refuse(absl::StrCat("names ", tool->name, " a second time; keep one"));
    }
    const json::Value schemas[] = {FactsSchema(*tool)};
    ABSL_ASSIGN_OR_RETURN(policy.tools[tool->name],
                          ReadSection(field[name], "tools." + tool->name, schemas));
  }
  return absl::OkStatus();
}

absl::StatusOr<Policy> ReadPolicy(const Field& root, std::span<const Tool> tools) {
  ABSL_RETURN_IF_ERROR(RefuseInterceptRules(root));
  ABSL_RETURN_IF_ERROR(
      root.HasOnlyKeys({"version", "description", "default", "hide", "tools", "all_tools"}));
  if (root["version"].value().AsInteger() != 1) {
    ABSL_RETURN_IF_ERROR(root["version"].OneOf(WordList{"1"}).status());
  }
  ABSL_RETURN_IF_ERROR(root["description"].Text().status());
  ABSL_ASSIGN_OR_RETURN(const std::string verdict,
                        root["default"].OneOf(WordList{"allow", "deny"}));

  Policy policy{.text = json::Canonical(root.value()), .allow_by_default = verdict == "allow"};
  policy.digest = "sha256:" + absl::BytesToHexString(crypto::Sha256({policy.text}));
  ABSL_ASSIGN_OR_RETURN(policy.hidden, ReadToolNames(root["hide"], tools));
  ABSL_RETURN_IF_ERROR(ReadTools(root["tools"], tools, policy));
  for (const Tool& tool : tools) {
    if (tool.takes_path) policy.path_tools.insert(tool.name);
    if (policy.tools.contains(tool.name)) continue;
    if (tool.runs_code) {
      policy.under_shell[tool.name] = tool;
      if (policy.hidden.contains(kShell)) policy.hidden.insert(tool.name);
    }
    if (tool.follows.empty()) continue;
    if (tool.is_free_form) policy.free_form.insert(tool.name);
    // Its leader comes before it, and may follow another.
    const auto further = policy.leaders.find(tool.follows);
    policy.leaders[tool.name] = further == policy.leaders.end() ? tool.follows : further->second;
    if (policy.hidden.contains(tool.follows)) policy.hidden.insert(tool.name);
  }
  if (root["all_tools"].IsSet()) {
    std::vector<json::Value> schemas;
    for (const Tool& tool : tools) schemas.push_back(FactsSchema(tool));
    ABSL_ASSIGN_OR_RETURN(policy.all_tools, ReadSection(root["all_tools"], "all_tools", schemas));
  }
  return policy;
}

}  // namespace

absl::StatusOr<Policy> Parse(std::string_view file_name, std::string_view bytes,
                             std::span<const Tool> tools) {
  ABSL_ASSIGN_OR_RETURN(const Document document, Document::Parse(file_name, bytes));
  return ReadPolicy(Field(document), tools);
}

absl::StatusOr<std::set<std::string, std::less<>>> ReadToolNames(const Field& list,
                                                                 std::span<const Tool> tools) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Field> items,
                        list.value().AsString() ? std::vector{list} : list.Items());
  std::set<std::string, std::less<>> names;
  for (const Field& item : items) {
    ABSL_ASSIGN_OR_RETURN(const std::string name, item.Text());
    if (name == "*") {
      for (const Tool& tool : tools) names.insert(tool.name);
    } else if (const Tool* tool = FindTool(tools, name)) {
      names.insert(tool->name);
    } else {
      return UnknownTool(item, name, tools);
    }
  }
  return names;
}

}  // namespace tollbox::policy
