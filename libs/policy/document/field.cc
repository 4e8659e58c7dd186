#include "libs/policy/document/field.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "libs/json/json.h"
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

}  // namespace

Field Field::operator[](std::string_view name) const {
  const json::Value& member = (*value_)[name];
  const bool written =
      value_->AsObject() &&
      std::ranges::contains(*value_->AsObject(), name, &json::Object::value_type::first);
  return Field(*document_, member, written ? member : *nearest_,
               absl::StrCat(path_, path_.empty() ? "" : ".", name));
}

absl::StatusOr<WordList> Field::Names(std::string_view noun, Words known) const {
  if (value_->AsObject() == nullptr) return MustBe("an object");
  WordList names;
  for (const auto& [name, member] : *value_->AsObject()) {
    if (!std::ranges::contains(known, name)) {
      return Field(*document_, member, member, path_)
          .Refuse(
              absl::StrCat("has an unknown ", noun, " ", text::Quote(name), Advice(name, known)));
    }
    names.push_back(name);
  }
  return names;
}

absl::StatusOr<std::vector<Field>> Field::Items() const {
  std::vector<Field> items;
  if (!IsSet()) return items;
  if (value_->AsArray() == nullptr) return MustBe("a list");
  for (const json::Value& item : *value_->AsArray()) {
    items.push_back(Field(*document_, item, item, absl::StrCat(path_, "[", items.size(), "]")));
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

absl::StatusOr<std::string> Field::Text() const {
  if (IsSet() && !value_->AsString()) return MustBe("text");
  return std::string(value_->Text());
}

absl::StatusOr<int64_t> Field::Integer(int64_t least) const {
  const std::optional<int64_t> number = value_->AsInteger();
  if (number && *number >= least) return *number;
  return MustBe(absl::StrCat("a whole number, ", least, " or more, with no quotes"));
}

absl::Status Field::Refuse(std::string_view problem) const {
  return absl::InvalidArgumentError(absl::StrCat(document_->file_name(), ":",
                                                 document_->LineOf(*nearest_), ": ",
                                                 path_.empty() ? "the file" : path_, " ", problem));
}

absl::Status Field::MustBe(std::string_view wanted) const {
  if (nearest_ != value_) return Refuse(absl::StrCat("is missing; it must be ", wanted));
  return Refuse(absl::StrCat("must be ", wanted, ", not ", Describe(*value_)));
}

std::string Advice(std::string_view word, Words choices) {
  const std::string suggestion = Suggestion(word, choices);
  return suggestion.empty() ? "; choose from " + ListOf(choices) : suggestion;
}

}  // namespace tollbox::policy
