#include "libs/policy/parse/read_condition.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "libs/evm/dollars.h"
#include "libs/text/text.h"

namespace tollbox::policy {
namespace {

using json::Object;
using json::Value;

bool Admits(const Value& schema, std::string_view type) {
  const auto is = [&](const Value& name) {
    return name.Text() == type || (name.Text() == "integer" && type == "number");
  };
  const Value& types = schema["type"];
  return types.IsNull() || is(types) ||
         (types.AsArray() && std::ranges::any_of(*types.AsArray(), is));
}

std::string_view TypeOf(const Value& value) {
  return value.TypeName().substr(value.TypeName().find(' ') + 1);
}

// The schema of a member or an item. A null schema takes anything.
const Value* Child(const Value& schema, const std::string& name) {
  if (const Value& listed = schema["properties"][name]; !listed.IsNull()) return &listed;
  if (Admits(schema, "array") && std::ranges::all_of(name, absl::ascii_isdigit)) {
    return &schema["items"];
  }
  const Value& others = schema["additionalProperties"];
  const bool open = others.AsObject() || schema["properties"].IsNull();
  return Admits(schema, "object") && open ? &others : nullptr;
}

// The schemas of what `path` leads to, in those of `roots` that have it.
absl::StatusOr<std::vector<const Value*>> Follow(const Field& place, const Path& path,
                                                 std::span<const Value> roots) {
  std::vector<const Value*> here;
  for (const Value& root : roots) here.push_back(&root);
  for (const std::string& name : path.names()) {
    std::vector<const Value*> next;
    WordList known;
    for (const Value* schema : here) {
      if (const Value* child = Child(*schema, name)) next.push_back(child);
      if (const Object* properties = (*schema)["properties"].AsObject()) {
        for (const auto& property : *properties) {
          if (!std::ranges::contains(known, property.first)) known.push_back(property.first);
        }
      }
    }
    const auto is_argument = [&](const Value* schema) {
      return !(*schema)["properties"]["args"]["properties"][name].IsNull();
    };
    if (next.empty() && std::ranges::any_of(here, is_argument)) {
      return place.Refuse(absl::StrCat("names an argument; write \"args.", path.text(), "\""));
    }
    if (next.empty()) {
      return place.Refuse(absl::StrCat("names ", text::Quote(path.text()), ", but there is no ",
                                       text::Quote(name), " there",
                                       known.empty() ? "" : Advice(name, known)));
    }
    here = std::move(next);
  }
  return here;
}

bool CanHold(const Condition& condition, const Value* schema) {
  const auto fits = [&](const Value& operand) { return Admits(*schema, TypeOf(operand)); };
  switch (condition.op()) {
    case Operator::kExists:
      return true;
    case Operator::kIn:
    case Operator::kNotIn:
      return std::ranges::all_of(*condition.operand().AsArray(), fits);
    case Operator::kContains:
      return Admits(*schema, "array") ||
             (condition.operand().AsString() && Admits(*schema, "string"));
    default:
      return fits(condition.operand());
  }
}

// A rule against "MD5" would never hold, since a job's algorithm is "md5".
absl::Status CheckChoices(const Field& place, const Condition& condition,
                          std::span<const Value* const> schemas) {
  using enum Operator;
  const Operator op = condition.op();
  if (op != kEq && op != kNeq && op != kIn && op != kNotIn) return absl::OkStatus();
  WordList choices;
  for (const Value* schema : schemas) {
    const json::Array* listed = (*schema)["enum"].AsArray();
    if (listed == nullptr) return absl::OkStatus();
    for (const Value& choice : *listed) choices.emplace_back(choice.Text());
  }
  const Value& operand = condition.operand();
  for (const Value& word : operand.AsArray() ? *operand.AsArray() : json::Array{operand}) {
    if (std::ranges::contains(choices, word.Text())) continue;
    return place.Refuse(absl::StrCat("has ", text::Quote(word.Text()), ", which ",
                                     condition.path().text(), " never is",
                                     Advice(word.Text(), choices)));
  }
  return absl::OkStatus();
}

Value NormalOperand(std::string_view path, Operator op, const Value& operand) {
  if (const json::Array* items = operand.AsArray()) {
    json::Array normal;
    for (const Value& item : *items) normal.push_back(NormalOperand(path, op, item));
    return normal;
  }
  if (!operand.AsString()) return operand;
  if (path == "payer" || (path == "grant" && operand.Text().contains("wallet:"))) {
    return op == Operator::kRegex ? absl::StrCat("(?i)", operand.Text())
                                  : absl::AsciiStrToLower(operand.Text());
  }
  const std::optional<int64_t> units = evm::ParseDollars(operand.Text());
  return path == "price" && units ? json::Number{evm::FormatDollars(*units)} : operand;
}

absl::StatusOr<Condition> Read(const Field& field, std::span<const Value> schemas, bool of_call) {
  ABSL_RETURN_IF_ERROR(field.HasOnlyKeys({"path", "op", "value"}));
  const std::string_view text = field["path"].value().Text();
  ABSL_ASSIGN_OR_RETURN(const Path path, ReadPath(field["path"], text, schemas));
  ABSL_ASSIGN_OR_RETURN(const std::string name, field["op"].OneOf(OperatorNames()));
  const Operator op = *ParseOperator(name);
  const Field operand = field["value"];
  if (op == Operator::kRegex && operand.value().Text().contains('\b')) {
    return operand.Refuse(R"(holds a backspace; in double quotes, write a word's edge as \\b)");
  }
  absl::StatusOr<Condition> condition = Condition::Make(
      path, op, of_call ? NormalOperand(text, op, operand.value()) : operand.value());
  if (!condition.ok()) return operand.Refuse(condition.status().message());

  const std::vector<const Value*> leaves = *Follow(field, path, schemas);
  if (std::ranges::none_of(leaves, std::bind_front(CanHold, std::cref(*condition)))) {
    const std::string_view type = (*leaves[0])["type"].Text();
    return operand.Refuse(absl::StrCat("can never match ", text, ", which is of ",
                                       type.empty() ? "another type" : "type ", type,
                                       "; check the operator and the quotes"));
  }
  ABSL_RETURN_IF_ERROR(CheckChoices(operand, *condition, leaves));
  return condition;
}

}  // namespace

Value FactsSchema(const Tool& tool) {
  const Value text = Object{{"type", "string"}};
  const Value name = Object{{"type", "string"}, {"enum", json::Array{tool.name}}};
  return Object{{"type", "object"},
                {"properties", Object{{"args", tool.schema},
                                      {"payer", text},
                                      {"price", Object{{"type", "number"}}},
                                      {"dryRun", Object{{"type", "boolean"}}},
                                      {"grant", text},
                                      {"tool", name}}}};
}

absl::StatusOr<Path> ReadPath(const Field& place, std::string_view text,
                              std::span<const Value> schemas) {
  if (text.empty()) return place.MustBe("a path, such as \"args.command\"");
  absl::StatusOr<Path> path = Path::Parse(text);
  if (!path.ok()) return place.Refuse(path.status().message());
  ABSL_RETURN_IF_ERROR(Follow(place, *path, schemas).status());
  return path;
}

absl::StatusOr<Path> ReadNumberPath(const Field& field, std::span<const Value> schemas) {
  ABSL_ASSIGN_OR_RETURN(Path path, ReadPath(field, field.value().Text(), schemas));
  const auto is_number = [](const Value* schema) { return Admits(*schema, "number"); };
  if (std::ranges::any_of(*Follow(field, path, schemas), is_number)) return path;
  return field.MustBe("an argument that is a number");
}

absl::StatusOr<Condition> ReadCondition(const Field& field, std::span<const Value> schemas) {
  return Read(field, schemas, /*of_call=*/false);
}

absl::StatusOr<Condition> ReadCallCondition(const Field& field, std::span<const Value> schemas) {
  return Read(field, schemas, /*of_call=*/true);
}

}  // namespace tollbox::policy
