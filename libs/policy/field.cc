#include "libs/policy/field.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "libs/json/json.h"
#include "libs/json/locate.h"
#include "libs/text/text.h"

namespace tollbox::policy {
namespace {

std::string ListOf(Words words) { return absl::StrCat("\"", absl::StrJoin(words, "\", \""), "\""); }

std::string Suggestion(std::string_view word, Words choices) {
  const std::optional<std::string> closest = text::Closest(word, choices);
  return closest ? absl::StrCat("; did you mean \"", *closest, "\"?") : "";
}

std::string Describe(const json::Value& value) {
  if (value.AsString()) return text::Quote(value.Text());
  if (value.AsArray() || value.AsObject()) return std::string(value.TypeName());
  return json::Write(value).substr(0, 32);
}

bool HoldsNothing(const json::Value& value) {
  return value.IsNull() || (value.AsArray() && value.AsArray()->empty());
}

}  // namespace

Field Field::operator[](std::string_view name) const {
  const json::Value& member = (*value_)[name];
  const bool written =
      value_->AsObject() &&
      std::ranges::contains(*value_->AsObject(), name, &json::Object::value_type::first);
  return Field(*source_, member, written ? member : *nearest_,
               absl::StrCat(path_, path_.empty() ? "" : ".", name));
}

absl::StatusOr<std::vector<std::string>> Field::Names(std::string_view noun, Words known,
                                                      Words unsupported) const {
  if (value_->AsObject() == nullptr) return MustBe("an object");
  std::vector<std::string> names;
  for (const auto& [name, member] : *value_->AsObject()) {
    const Field place(*source_, member, member, path_);
    if (std::ranges::contains(known, name)) {
      names.push_back(name);
    } else if (!std::ranges::contains(unsupported, name)) {
      const std::string suggestion = Suggestion(name, known);
      return place.Refuse(
          absl::StrCat("has an unknown ", noun, " ", text::Quote(name),
                       suggestion.empty() ? "; choose from " + ListOf(known) : suggestion));
    } else if (!HoldsNothing(member)) {
      return place.Refuse(absl::StrCat("has \"", name, "\", which this release cannot enforce;",
                                       " use only ", ListOf(known)));
    }
  }
  return names;
}

absl::StatusOr<std::vector<Field>> Field::Items() const {
  std::vector<Field> items;
  if (!IsSet()) return items;
  if (value_->AsArray() == nullptr) return MustBe("a list in [ ]");
  for (const json::Value& item : *value_->AsArray()) {
    items.push_back(Field(*source_, item, item, absl::StrCat(path_, "[", items.size(), "]")));
  }
  return items;
}

absl::StatusOr<std::string> Field::OneOf(Words choices) const {
  const std::string* word = value_->AsString();
  if (word && std::ranges::contains(choices, *word)) return *word;
  const absl::Status wrong = MustBe((choices.size() > 1 ? "one of " : "") + ListOf(choices));
  return absl::InvalidArgumentError(
      absl::StrCat(wrong.message(), word ? Suggestion(*word, choices) : ""));
}

absl::Status Field::Refuse(std::string_view problem) const {
  return absl::InvalidArgumentError(
      absl::StrCat(source_->file_name, ":", json::LineOf(source_->text, source_->root, *nearest_),
                   ": ", path_.empty() ? "the policy" : path_, " ", problem));
}

absl::Status Field::MustBe(std::string_view wanted) const {
  if (nearest_ != value_) return Refuse(absl::StrCat("is missing; it must be ", wanted));
  return Refuse(absl::StrCat("must be ", wanted, ", not ", Describe(*value_)));
}

}  // namespace tollbox::policy
