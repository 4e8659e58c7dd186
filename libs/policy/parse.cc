#include "libs/policy/parse.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/policy/field.h"

namespace tollbox::policy {
namespace {

using List = std::vector<std::string>;

constexpr size_t kMaxCounterNameBytes = 128;

absl::Duration WindowLength(std::string_view name) {
  if (name == "minute") return absl::Minutes(1);
  return name == "hour" ? absl::Hours(1) : absl::Hours(24);
}

// `owner` is the path of the tool, or "all_tools".
absl::StatusOr<Limit> ReadLimit(const Field& field, std::string_view owner) {
  ABSL_RETURN_IF_ERROR(field
                           .Names("key", List{"counter", "window", "max", "scope"},
                                  List{"increment", "increment_from", "on_deny"})
                           .status());
  const std::string_view counter = field["counter"].value().Text();
  if (counter.empty() || counter.size() > kMaxCounterNameBytes) {
    return field["counter"].MustBe(absl::StrCat("a name of 1 to ", kMaxCounterNameBytes, " bytes"));
  }
  ABSL_ASSIGN_OR_RETURN(const std::string window,
                        field["window"].OneOf(List{"minute", "hour", "day"}));
  const int64_t max = field["max"].value().AsInteger().value_or(0);
  if (max < 1) return field["max"].MustBe("a whole number, 1 or more, with no quotes");
  if (field["scope"].IsSet()) ABSL_RETURN_IF_ERROR(field["scope"].OneOf(List{"grant"}).status());
  return Limit{.rule = field.path(),
               .counter = absl::StrCat(owner, "/", counter, "/", window),
               .window_name = window,
               .window = WindowLength(window),
               .max = max};
}

// Of a tool, or of "all_tools".
absl::StatusOr<std::vector<Limit>> ReadLimits(const Field& owner) {
  ABSL_RETURN_IF_ERROR(
      owner
          .Names("key", List{"limits"},
                 List{"require", "deny_if", "action", "reason", "rate_limit", "rules"})
          .status());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Field> items, owner["limits"].Items());
  std::vector<Limit> limits;
  for (const Field& item : items) {
    ABSL_ASSIGN_OR_RETURN(Limit limit, ReadLimit(item, owner.path()));
    const auto twin = std::ranges::find(limits, limit.counter, &Limit::counter);
    if (twin != limits.end()) {
      return item.Refuse(absl::StrCat("has the counter and window of ", twin->rule, "; keep one"));
    }
    limits.push_back(std::move(limit));
  }
  return limits;
}

absl::StatusOr<Policy> ReadPolicy(const Field& root, Words tool_names) {
  ABSL_RETURN_IF_ERROR(
      root.Names("key", List{"version", "default", "tools", "all_tools"}, List{"hide"}).status());
  if (root["version"].value().AsInteger() != 1) {
    ABSL_RETURN_IF_ERROR(root["version"].OneOf(List{"1"}).status());
  }
  ABSL_ASSIGN_OR_RETURN(const std::string verdict, root["default"].OneOf(List{"allow", "deny"}));

  const std::string digest = crypto::Sha256({json::Canonical(root.value())});
  Policy policy{.digest = "sha256:" + absl::BytesToHexString(digest),
                .allow_by_default = verdict == "allow"};
  if (const Field tools = root["tools"]; tools.IsSet()) {
    ABSL_ASSIGN_OR_RETURN(const List names, tools.Names("tool", tool_names));
    for (const std::string& name : names) {
      ABSL_ASSIGN_OR_RETURN(policy.tools[name].limits, ReadLimits(tools[name]));
    }
  }
  if (root["all_tools"].IsSet()) {
    ABSL_ASSIGN_OR_RETURN(policy.all_tools_limits, ReadLimits(root["all_tools"]));
  }
  return policy;
}

// Turns "line 3, column 7: ..." into "<file>:3: column 7: ...".
absl::Status InFile(std::string_view file_name, const absl::Status& syntax_error) {
  std::string place(absl::StripPrefix(syntax_error.message(), "line "));
  place[place.find(',')] = ':';
  return absl::InvalidArgumentError(absl::StrCat(file_name, ":", place));
}

}  // namespace

absl::StatusOr<Policy> Parse(std::string_view file_name, std::string_view text,
                             std::span<const std::string> tool_names) {
  const absl::StatusOr<json::Value> root = json::Parse(text);
  if (!root.ok()) return InFile(file_name, root.status());
  const Source source{file_name, text, *root};
  return ReadPolicy(Field(source), tool_names);
}

}  // namespace tollbox::policy
