#include "libs/policy/parse/parse.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/policy/parse/read_condition.h"
#include "libs/policy/parse/read_limits.h"
#include "libs/text/text.h"

namespace tollbox::policy {
namespace {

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
    if (policy.tools.contains(tool.name)) continue;
    if (tool.runs_code) {
      policy.under_shell[tool.name] = tool;
      if (policy.hidden.contains(kShell)) policy.hidden.insert(tool.name);
    }
    if (tool.follows.empty()) continue;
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
