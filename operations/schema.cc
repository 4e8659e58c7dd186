#include "operations/schema.h"

#include <absl/log/absl_check.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::operations {
namespace {

using json::Value;

absl::Status Wrong(std::string_view path, const auto&... problem) {
  return absl::InvalidArgumentError(
      absl::StrCat(path.empty() ? "The request" : path, " ", problem..., "."));
}

std::span<const Value> Items(const Value& value) {
  if (const json::Array* items = value.AsArray()) return *items;
  return {&value, value.IsNull() ? 0U : 1U};
}

bool HasType(const Value& value, std::string_view type) {
  if (type == "integer") return value.AsInteger().has_value();
  return value.TypeName().ends_with(type);
}

absl::Status CheckType(const Value& schema, const Value& value, std::string_view path) {
  std::vector<std::string> wanted;
  for (const Value& type : Items(schema["type"])) {
    const std::string_view name = type.Text();
    if (HasType(value, name)) return absl::OkStatus();
    wanted.push_back(absl::StrCat(std::string_view("aio").contains(name[0]) ? "an " : "a ", name));
  }
  if (wanted.empty()) return absl::OkStatus();
  const std::string found =
      value.AsNumber() ? text::Quote(value.AsNumber()->literal) : std::string(value.TypeName());
  return Wrong(path, "must be ", absl::StrJoin(wanted, " or "), ", not ", found);
}

absl::Status CheckRange(const Value& schema, const Value& value, std::string_view path) {
  const std::span<const Value> choices = Items(schema["enum"]);
  if (!choices.empty() && !std::ranges::contains(choices, value)) {
    return Wrong(path, "must be one of ", json::Write(schema["enum"]));
  }
  const std::optional<int64_t> number = value.AsInteger();
  if (const auto least = schema["minimum"].AsInteger(); number && least && number < least) {
    return Wrong(path, "must be at least ", *least);
  }
  if (const auto most = schema["maximum"].AsInteger(); number && most && number > most) {
    return Wrong(path, "must be at most ", *most);
  }
  return absl::OkStatus();
}

absl::Status Check(const Value& schema, const Value& value, const std::string& path);

absl::Status CheckArray(const Value& schema, const json::Array& items, const std::string& path) {
  if (const auto most = schema["maxItems"].AsInteger(); most && std::ssize(items) > *most) {
    return Wrong(path, "must have at most ", *most, " items");
  }
  if (schema["items"].IsNull()) return absl::OkStatus();
  for (size_t i = 0; i < items.size(); ++i) {
    ABSL_RETURN_IF_ERROR(Check(schema["items"], items[i], absl::StrCat(path, "[", i, "]")));
  }
  return absl::OkStatus();
}

absl::Status CheckObject(const Value& schema, const Value& object, const std::string& path) {
  const std::string prefix = path.empty() ? "" : path + ".";
  const Value& properties = schema["properties"];
  for (const Value& required : Items(schema["required"])) {
    const std::string name(required.Text());
    const bool present = properties[name]["type"].IsNull()
                             ? std::ranges::contains(*object.AsObject() | std::views::keys, name)
                             : !object[name].IsNull();
    if (!present) return Wrong(prefix + name, "is required");
  }
  const Value& others = schema["additionalProperties"];
  for (const auto& [name, member] : *object.AsObject()) {
    if (member.IsNull()) continue;
    if (!properties[name].IsNull()) {
      ABSL_RETURN_IF_ERROR(Check(properties[name], member, prefix + name));
    } else if (others.AsBool() == false) {
      return Wrong(prefix + text::Quote(name), "is not a known field");
    } else if (others.AsObject()) {
      ABSL_RETURN_IF_ERROR(Check(others, member, prefix + text::Quote(name)));
    }
  }
  return absl::OkStatus();
}

absl::Status Check(const Value& schema, const Value& value, const std::string& path) {
  ABSL_RETURN_IF_ERROR(CheckType(schema, value, path));
  ABSL_RETURN_IF_ERROR(CheckRange(schema, value, path));
  if (value.AsArray()) return CheckArray(schema, *value.AsArray(), path);
  if (value.AsObject()) return CheckObject(schema, value, path);
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSchema(const Value& schema, const Value& value) {
  return Check(schema, value, "");
}

Value Literal(std::string_view text) {
  absl::StatusOr<Value> value = json::Parse(text);
  ABSL_CHECK_OK(value);
  return *std::move(value);
}

}  // namespace tollbox::operations
