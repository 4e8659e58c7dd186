#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "libs/policy/check.h"
#include "libs/policy/parse/parse.h"
#include "libs/policy/parse/read_condition.h"

namespace tollbox::policy {
namespace {

using json::Object;
using json::Value;

constexpr absl::Duration kDefaultTimeout = absl::Seconds(2);
constexpr size_t kMaxNameBytes = 64;

bool IsName(std::string_view text) {
  return !text.empty() && text.size() <= kMaxNameBytes && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_';
  });
}

// Of the facts that the check's requests may quote.
std::vector<Value> QuestionSchemas(const Check& check, std::span<const Tool> tools) {
  std::vector<Value> schemas;
  for (const Tool& tool : tools) {
    if (!check.tools.contains(tool.name)) continue;
    Value properties = FactsSchema(tool)["properties"];
    properties.Set("redactedArgs", tool.schema);
    for (const char* name : {"jobId", "policyDigest"}) {
      properties.Set(name, Object{{"type", "string"}});
    }
    schemas.emplace_back(Object{{"type", "object"}, {"properties", std::move(properties)}});
  }
  return schemas;
}

absl::Status CheckTemplate(const Field& field, std::span<const Value> schemas) {
  if (const Object* members = field.value().AsObject()) {
    for (const auto& member : *members) {
      ABSL_RETURN_IF_ERROR(CheckTemplate(field[member.first], schemas));
    }
  }
  for (const Field& item : field.Items().value_or(std::vector<Field>())) {
    ABSL_RETURN_IF_ERROR(CheckTemplate(item, schemas));
  }
  const std::vector<std::string_view> parts = SplitTemplate(field.value().Text());
  for (size_t i = 1; i < parts.size(); i += 2) {
    ABSL_RETURN_IF_ERROR(ReadPath(field, parts[i], schemas).status());
  }
  return absl::OkStatus();
}

// Text, or {file or env, prefix}.
absl::StatusOr<std::string> ReadHeaderValue(const Field& field, const SecretReader& read_secret) {
  if (!field.value().AsObject()) return field.Text();
  ABSL_RETURN_IF_ERROR(field.HasOnlyKeys({"file", "env", "prefix"}));
  if (field["file"].IsSet() == field["env"].IsSet()) {
    return field.Refuse(R"(must have either "file" or "env")");
  }
  const std::string_view kind = field["file"].IsSet() ? "file" : "env";
  ABSL_ASSIGN_OR_RETURN(const std::string name, field[kind].Text());
  ABSL_ASSIGN_OR_RETURN(const std::string prefix, field["prefix"].Text());
  const absl::StatusOr<std::string> secret = read_secret(kind, name);
  if (secret.ok()) return prefix + *secret;
  return field[kind].Refuse(absl::StrCat("is not usable: ", secret.status().message()));
}

absl::Status ReadHeaders(const Field& field, const SecretReader& read_secret, Check& check) {
  if (!field.IsSet()) return absl::OkStatus();
  if (!field.value().AsObject()) return field.MustBe("an object");
  for (const auto& [name, _] : *field.value().AsObject()) {
    ABSL_ASSIGN_OR_RETURN(const std::string value, ReadHeaderValue(field[name], read_secret));
    if (!IsName(name) || !std::ranges::all_of(value, absl::ascii_isprint)) {
      return field[name].Refuse("must be a header's name, with one line of ASCII as its value");
    }
    check.headers.emplace_back(name, value);
  }
  return absl::OkStatus();
}

// The access evaluation of OpenID AuthZEN 1.0, with the names of its MCP binding.
absl::Status ReadAuthzen(const Field& field, std::span<const Value> schemas, Check& check) {
  const Field extra = field["subject_properties"];
  if (extra.IsSet() && !extra.value().AsObject()) return extra.MustBe("an object");
  ABSL_RETURN_IF_ERROR(CheckTemplate(extra, schemas));
  Value properties = extra.value();
  properties.Set("payer", "${payer}");
  const Object call = {{"args", "${args}"}, {"dryRun", "${dryRun}"}, {"price", "${price}"}};
  check.request = Object{
      {"subject", Object{{"type", "identity"}, {"id", "${grant}"}, {"properties", properties}}},
      {"action", Object{{"name", "tools/call"}}},
      {"resource", Object{{"type", "tool"}, {"id", "${tool}"}, {"properties", call}}},
      {"context", Object{{"jobId", "${jobId}"}}}};
  check.allow_if = {*Condition::Make(*Path::Parse("decision"), Operator::kEq, true)};
  return absl::OkStatus();
}

absl::Status ReadHttp(const Field& field, std::span<const Value> schemas, Check& check) {
  if (!field["request"].IsSet()) return field["request"].MustBe("the JSON to send");
  ABSL_RETURN_IF_ERROR(CheckTemplate(field["request"], schemas));
  check.request = field["request"].value();
  ABSL_ASSIGN_OR_RETURN(const std::vector<Field> conditions, field["allow_if"].Items());
  if (conditions.empty()) return field["allow_if"].MustBe("a list of conditions on the answer");
  const Value any_reply[] = {nullptr};
  for (const Field& item : conditions) {
    ABSL_ASSIGN_OR_RETURN(check.allow_if.emplace_back(), ReadCondition(item, any_reply));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Field> statuses, field["deny_statuses"].Items());
  for (const Field& item : statuses) {
    ABSL_ASSIGN_OR_RETURN(const int64_t status, item.Integer(400));
    check.deny_statuses.insert(status);
  }
  return absl::OkStatus();
}

// What both types have, but for the headers.
absl::StatusOr<Check> ReadCommon(const Field& field, std::span<const Tool> tools) {
  Check check{.name = std::string(field["name"].value().Text()),
              .url = std::string(field["url"].value().Text()),
              .timeout = kDefaultTimeout};
  if (!IsName(check.name)) return field["name"].MustBe("1 to 64 letters, digits, - or _");
  if (!check.url.starts_with("http://") && !check.url.starts_with("https://")) {
    return field["url"].Refuse("must start with http:// or https://");
  }
  if (const Field timeout = field["timeout"]; timeout.IsSet()) {
    if (!absl::ParseDuration(timeout.value().Text(), &check.timeout) ||
        check.timeout < absl::Milliseconds(1)) {
      return timeout.MustBe("a time with its unit, such as \"500ms\"");
    }
  }
  ABSL_ASSIGN_OR_RETURN(check.tools, ReadToolNames(field["tools"], tools));
  if (check.tools.empty()) {
    for (const Tool& tool : tools) check.tools.insert(tool.name);
  }
  ABSL_ASSIGN_OR_RETURN(check.message, field["on_deny"].Text());
  if (const Field reason = field["reason_from"]; reason.IsSet()) {
    const Value any_reply[] = {nullptr};
    ABSL_ASSIGN_OR_RETURN(check.reason_from, ReadPath(reason, reason.value().Text(), any_reply));
  }
  return check;
}

absl::StatusOr<Check> ReadCheck(const Field& field, std::span<const Tool> tools,
                                const SecretReader& read_secret) {
  ABSL_ASSIGN_OR_RETURN(const std::string type, field["type"].OneOf(WordList{"authzen", "http"}));
  WordList keys = {"name", "type", "url", "timeout", "tools", "headers", "on_deny", "reason_from"};
  keys.append_range(type == "http" ? WordList{"request", "allow_if", "deny_statuses"}
                                   : WordList{"subject_properties"});
  ABSL_RETURN_IF_ERROR(field.HasOnlyKeys(keys));
  ABSL_ASSIGN_OR_RETURN(Check check, ReadCommon(field, tools));
  ABSL_RETURN_IF_ERROR(ReadHeaders(field["headers"], read_secret, check));
  const auto read_rest = type == "http" ? ReadHttp : ReadAuthzen;
  ABSL_RETURN_IF_ERROR(read_rest(field, QuestionSchemas(check, tools), check));
  return check;
}

}  // namespace

absl::StatusOr<std::vector<Check>> ParseChecks(std::string_view file_name, std::string_view bytes,
                                               std::span<const Tool> tools,
                                               const SecretReader& read_secret) {
  ABSL_ASSIGN_OR_RETURN(const Document document, Document::Parse(file_name, bytes));
  const Field root(document);
  ABSL_RETURN_IF_ERROR(root.HasOnlyKeys({"checks"}));
  if (!root["checks"].IsSet()) return root["checks"].MustBe("a list, which may be []");
  ABSL_ASSIGN_OR_RETURN(const std::vector<Field> items, root["checks"].Items());
  std::vector<Check> checks;
  absl::Duration total;
  for (const Field& item : items) {
    ABSL_ASSIGN_OR_RETURN(Check check, ReadCheck(item, tools, read_secret));
    if (std::ranges::contains(checks, check.name, &Check::name)) {
      return item["name"].Refuse("is that of an earlier check; give each its own");
    }
    total += check.timeout;
    if (total > kMostTimeForChecks) {
      return item["timeout"].Refuse(absl::StrCat("brings the checks' total to ", total,
                                                 ", and the most is ", kMostTimeForChecks));
    }
    checks.push_back(std::move(check));
  }
  return checks;
}

}  // namespace tollbox::policy
