#include "operations/schema.h"

#include <absl/log/absl_check.h>
#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::operations {
namespace {

using json::Value;

constexpr size_t kMaxIgnoredNamed = 8;
constexpr size_t kMaxShownDigits = 32;

absl::Status Wrong(std::string_view path, const auto&... problem) {
  return absl::InvalidArgumentError(
      absl::StrCat(path.empty() ? "The request" : path, " ", problem..., "."));
}

std::span<const Value> Items(const Value& value) {
  if (const json::Array* items = value.AsArray()) return *items;
  return {&value, value.IsNull() ? 0U : 1U};
}

std::string Choices(const Value& schema) {
  const auto names = *schema["properties"].AsObject() | std::views::keys;
  if (names.empty()) return "This takes no fields";
  return "The fields are " + absl::StrJoin(names.begin(), names.end(), ", ");
}

std::string Simplified(std::string_view word) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(word), {{"-", ""}, {"_", ""}, {" ", ""}});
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
      value.AsNumber() ? "the number " + value.AsNumber()->literal.substr(0, kMaxShownDigits)
                       : std::string(value.TypeName());
  return Wrong(path, "must be ", absl::StrJoin(wanted, " or "), ", not ", found);
}

absl::Status CheckRange(const Value& schema, const Value& value, std::string_view path) {
  const std::span<const Value> choices = Items(schema["enum"]);
  if (!choices.empty() && !std::ranges::contains(choices, value)) {
    return Wrong(path, "must be one of ", json::Write(schema["enum"]), ", not ",
                 text::Quote(value.Text()));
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
      return Wrong(prefix + text::Quote(name), "is not a known field. ", Choices(schema));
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

void FindIgnored(const Value& schema, const Value& value, const std::string& path,
                 std::vector<std::string>& found) {
  if (value.AsArray() && !schema["items"].IsNull()) {
    for (const auto& [i, item] : std::views::enumerate(*value.AsArray())) {
      FindIgnored(schema["items"], item, absl::StrCat(path, "[", i, "]"), found);
    }
  }
  if (!value.AsObject() || schema["properties"].IsNull()) return;
  const std::string prefix = path.empty() ? "" : path + ".";
  for (const auto& [name, member] : *value.AsObject()) {
    if (const Value& known = schema["properties"][name]; !known.IsNull()) {
      FindIgnored(known, member, prefix + name, found);
    } else if (!member.IsNull() && found.size() < kMaxIgnoredNamed) {
      found.push_back(
          absl::StrCat(prefix, text::Quote(name), " was ignored. ", Choices(schema), "."));
    }
  }
}

}  // namespace

Value Respell(const Value& schema, Value value) {
  for (const Value& choice : Items(schema["enum"])) {
    if (value.AsString() && Simplified(value.Text()) == Simplified(choice.Text())) return choice;
  }
  if (value.AsArray() && !schema["items"].IsNull()) {
    json::Array items;
    for (const Value& item : *value.AsArray()) items.push_back(Respell(schema["items"], item));
    return items;
  }
  if (value.AsObject() && schema["properties"].AsObject()) {
    for (const auto& [name, property] : *schema["properties"].AsObject()) {
      if (!value[name].IsNull()) value.Set(name, Respell(property, value[name]));
    }
  }
  return value;
}

std::vector<std::string> DescribeIgnored(const Value& schema, const Value& value) {
  std::vector<std::string> found;
  FindIgnored(schema, value, "", found);
  return found;
}

absl::Status CheckSchema(const Value& schema, const Value& value) {
  return Check(schema, value, "");
}

Value Literal(std::string_view text) {
  absl::StatusOr<Value> value = json::Parse(text);
  ABSL_CHECK_OK(value);
  return *std::move(value);
}

}  // namespace tollbox::operations
