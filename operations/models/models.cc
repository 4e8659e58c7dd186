#include "operations/models/models.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "libs/json/json.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"

namespace tollbox::operations {
namespace {

using json::Array;
using json::Object;
using json::Value;

// Parsed values take many times the room of their text.
constexpr size_t kMaxEmbeddedJsonBytes = 2 << 20;
constexpr size_t kMaxWarnings = 8;

bool TakesAnything(const Value& schema) { return schema["type"].IsNull(); }

std::string_view MainType(const Value& schema) {
  const Value& type = schema["type"];
  return type.AsArray() ? type.AsArray()->front().Text() : type.Text();
}

bool HasProperties(const Value& schema) {
  return schema["properties"].AsObject() && !schema["properties"].AsObject()->empty();
}

// Providers refuse an untyped value or a list with no `items`, and their models leave an object
// with no `properties` empty.
bool IsFreeForm(const Value& schema) {
  return TakesAnything(schema) || (MainType(schema) == "object" && !HasProperties(schema)) ||
         (MainType(schema) == "array" && schema["items"].IsNull());
}

Value Described(Value portable, std::string_view description) {
  description = absl::StripAsciiWhitespace(description);
  if (!description.empty()) portable.Set("description", description);
  return portable;
}

Value AsJsonText(const Value& schema) {
  const std::string advice =
      TakesAnything(schema) ? R"(Write it as JSON: 3, [1, 2], or "3" with its quotes for text.)"
                            : absl::StrCat("Write it as a JSON ", MainType(schema), ".");
  return Described(Object{{"type", "string"}},
                   absl::StrCat(DescribeWithLimits(schema), " ", advice));
}

bool HasTypeOf(const Value& schema, const Value& value) {
  return CheckSchema(Object{{"type", schema["type"]}}, value).ok();
}

bool IsPlaceholder(const Value& schema, const Value& value) {
  if (TakesAnything(schema)) return false;
  if (value.AsString()) return value.Text().empty() && schema["minLength"].IsNull();
  return value.AsArray() && value.AsArray()->empty() && schema["default"].IsNull();
}

class LenientReader {
 public:
  explicit LenientReader(std::vector<std::string>& warnings) : warnings_(warnings) {}

  Value Read(const Value& schema, Value value, std::string_view name, int depth) {
    if (value.AsString() && (TakesAnything(schema) || !HasTypeOf(schema, value))) {
      value = Unquote(schema, std::move(value), name, depth);
    }
    if (!value.IsNull() && !HasTypeOf(schema, value)) value = Convert(schema, value, name);
    if (value.AsObject()) return ReadMembers(schema, *value.AsObject(), depth);
    if (!value.AsArray() || schema["items"].IsNull()) return Respell(schema, std::move(value));
    Array items;
    for (const Value& item : *value.AsArray()) {
      items.push_back(Read(schema["items"], item, name, depth + 1));
    }
    return items;
  }

 private:
  Object ReadMembers(const Value& schema, const Object& members, int depth) {
    Object read;
    for (const auto& [name, member] : members) {
      const Value& known = schema["properties"][name];
      const Value& rule = known.IsNull() ? schema["additionalProperties"] : known;
      Value value = rule.AsObject() ? Read(rule, member, name, depth + 1) : member;
      const bool is_optional =
          !known.IsNull() && !std::ranges::contains(Items(schema["required"]), Value(name));
      if (!is_optional || !IsPlaceholder(known, value)) read.emplace_back(name, std::move(value));
    }
    return read;
  }

  Value Unquote(const Value& schema, Value quoted, std::string_view name, int depth) {
    const std::string_view text = absl::StripAsciiWhitespace(quoted.Text());
    if (text.size() > kMaxEmbeddedJsonBytes) return quoted;
    // Python writes True.
    const absl::StatusOr<Value> parsed =
        json::Parse(schema["type"] == "boolean" ? absl::AsciiStrToLower(text) : std::string(text),
                    json::kMaxDepth - depth - 1);
    if (!TakesAnything(schema)) {
      // Otherwise the text may be meant as it is: a file can be named 2024.
      const bool fits = parsed.ok() && (parsed->IsNull() || HasTypeOf(schema, *parsed) ||
                                        (parsed->AsObject() && HasProperties(schema["items"])));
      return fits ? *parsed : quoted;
    }
    if (!parsed.ok()) {
      if (text.starts_with('{') || text.starts_with('[')) {
        Warn(name, " was taken as text, since it is not JSON: ", parsed.status().message());
      }
      return quoted;
    }
    if (!parsed->AsString() && !parsed->AsArray() && !parsed->AsObject()) {
      Warn(name, " was taken as ", parsed->TypeName(),
           ". If you meant text, put double quotes inside the string.");
    }
    return *parsed;
  }

  void Warn(const auto&... words) {
    if (warnings_.size() < kMaxWarnings) warnings_.push_back(absl::StrCat(words...));
  }

  static Value Convert(const Value& schema, const Value& value, std::string_view name) {
    // A mode of 420 may be octal or decimal.
    if (schema["type"] == "string" && (value.AsNumber() || value.AsBool()) && name != "mode") {
      return json::Write(value);
    }
    // A list of plain strings is not guessed at: "ls -l" may be one word or two.
    const Value& entry = schema["items"];
    const bool is_entry =
        value.AsObject() || (!value.Text().empty() && !value.Text().starts_with('['));
    if (HasProperties(entry) && is_entry && HasTypeOf(entry, value)) return Array(1, value);
    return value;
  }

  std::vector<std::string>& warnings_;
};

}  // namespace

std::string DescribeWithLimits(const Value& schema) {
  std::string text(schema["description"].Text());
  const auto add = [&](std::string_view keyword, std::string_view before, std::string_view after) {
    if (schema[keyword].IsNull()) return;
    absl::StrAppend(&text, text.empty() ? "" : " ", before, json::Write(schema[keyword]), after);
  };
  add("minimum", "At least ", ".");
  add("maximum", "At most ", ".");
  add("maxItems", "At most ", " items.");
  add("default", "The default is ", ".");
  return text;
}

Value PortableSchema(const Value& schema) {
  if (IsFreeForm(schema)) return AsJsonText(schema);
  Value portable = Described(Object{{"type", MainType(schema)}}, DescribeWithLimits(schema));
  if (!schema["enum"].IsNull()) portable.Set("enum", schema["enum"]);
  if (!schema["items"].IsNull()) portable.Set("items", PortableSchema(schema["items"]));
  if (!HasProperties(schema)) return portable;
  Object properties;
  for (const auto& [name, property] : *schema["properties"].AsObject()) {
    properties.emplace_back(name, PortableSchema(property));
  }
  portable.Set("properties", std::move(properties));
  if (!schema["required"].IsNull()) portable.Set("required", schema["required"]);
  return portable;
}

Value PortableArguments(const Value& schema, Value arguments) {
  if (IsFreeForm(schema)) return json::Write(arguments);
  if (arguments.AsArray()) {
    Array items;
    for (const Value& item : *arguments.AsArray()) {
      items.push_back(PortableArguments(schema["items"], item));
    }
    return items;
  }
  if (!arguments.AsObject()) return arguments;
  Object members;
  for (const auto& [name, member] : *arguments.AsObject()) {
    members.emplace_back(name, PortableArguments(schema["properties"][name], member));
  }
  return members;
}

Value ReadLeniently(const Value& schema, const Value& arguments,
                    std::vector<std::string>& warnings) {
  return LenientReader(warnings).Read(schema, arguments, "", 0);
}

}  // namespace tollbox::operations
