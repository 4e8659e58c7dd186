#include "libs/policy/document/document.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <unicode/unistr.h>

#include <algorithm>

#include "libs/json/json.h"
#include "libs/json/locate.h"
#include "libs/policy/document/yaml.h"
#include "libs/text/text.h"

namespace tollbox::policy {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;

// Windows PowerShell's ">" and Notepad's "Unicode" write UTF-16, with a byte-order mark.
std::string Decode(std::string_view bytes) {
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    icu::UnicodeString(bytes.data(), static_cast<int32_t>(bytes.size()), "UTF-16")
        .toUTF8String(text);
    bytes = text;
  }
  return absl::StrReplaceAll(absl::StripPrefix(bytes, "\xEF\xBB\xBF"),
                             {{"\r\n", "\n"}, {"\r", "\n"}});
}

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

}  // namespace

absl::StatusOr<Document> Document::Parse(std::string_view file_name, std::string_view bytes) {
  if (bytes.size() > kMaxFileBytes) {
    return absl::InvalidArgumentError(absl::StrCat(file_name, ":1: the file is over 1 MiB"));
  }
  std::string text = Decode(bytes);
  if (const int line = FirstUnreadableLine(text)) {
    return absl::InvalidArgumentError(
        absl::StrCat(file_name, ":", line, ": this line is not UTF-8; save the file as UTF-8"));
  }
  Document document;
  document.file_name_ = file_name;
  absl::StatusOr<json::Value> root =
      IsJson(file_name, text) ? json::Parse(text) : ParseYaml(text, document.yaml_lines_);
  if (!root.ok()) return InFile(file_name, root.status());
  document.root_ = *std::move(root);
  document.text_ = std::move(text);
  return document;
}

int Document::LineOf(const json::Value& part) const {
  if (yaml_lines_.empty()) return json::LineOf(text_, root_, part);
  size_t index = 0;
  return CountUpTo(root_, part, index) ? yaml_lines_[index] : 0;
}

}  // namespace tollbox::policy
