#include "libs/policy/document/document.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "libs/json/json.h"
#include "libs/json/locate.h"
#include "libs/text/text.h"
#include "libs/yaml/yaml.h"

namespace tollbox::policy {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;

// 0 if there is none.
int FirstUnreadableLine(std::string_view text) {
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (line.contains('\0') || !text::IsValidUtf8(line)) return number;
  }
  return 0;
}

bool IsJson(std::string_view file_name, std::string_view text) {
  const auto named = std::bind_front(absl::EndsWithIgnoreCase, file_name);
  if (named(".yaml") || named(".yml")) return false;
  return named(".json") || absl::StripLeadingAsciiWhitespace(text).starts_with('{');
}

// Turns "line 3, column 7: ..." into "<file>:3: column 7: ...".
absl::Status InFile(std::string_view file_name, const absl::Status& syntax_error) {
  std::string place(absl::StripPrefix(syntax_error.message(), "line "));
  place[place.find(',')] = ':';
  return absl::InvalidArgumentError(absl::StrCat(file_name, ":", place));
}

// Adds to `count` the values that come before `part`, in the order written.
bool CountUpTo(const json::Value& value, const json::Value& part, size_t& count) {
  if (&value == &part) return true;
  ++count;
  const auto within = [&](const json::Value& child) { return CountUpTo(child, part, count); };
  if (const json::Object* object = value.AsObject()) {
    return std::ranges::any_of(*object, within, &json::Object::value_type::second);
  }
  return value.AsArray() && std::ranges::any_of(*value.AsArray(), within);
}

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

absl::StatusOr<Document> Document::Parse(std::string_view file_name, std::string_view bytes) {
  if (bytes.size() > kMaxFileBytes) {
    return absl::InvalidArgumentError(absl::StrCat(file_name, ":1: the file is over 1 MiB"));
  }
  std::string text = yaml::Decode(bytes);
  if (const int line = FirstUnreadableLine(text)) {
    return absl::InvalidArgumentError(
        absl::StrCat(file_name, ":", line, ": this line is not UTF-8; save the file as UTF-8"));
  }
  Document document;
  document.file_name_ = file_name;
  if (IsJson(file_name, text)) {
    absl::StatusOr<json::Value> root = json::Parse(text);
    if (!root.ok()) return InFile(file_name, root.status());
    document.root_ = *std::move(root);
  } else {
    ABSL_ASSIGN_OR_RETURN(yaml::Document parsed, yaml::Parse(file_name, text));
    document.root_ = std::move(parsed.root);
    document.yaml_lines_ = std::move(parsed.lines);
  }
  document.text_ = std::move(text);
  return document;
}

int Document::LineOf(const json::Value& part) const {
  if (yaml_lines_.empty()) return json::LineOf(text_, root_, part);
  size_t index = 0;
  return CountUpTo(root_, part, index) ? yaml_lines_[index] : 0;
}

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
