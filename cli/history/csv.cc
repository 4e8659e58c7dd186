#include "cli/history/csv.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "libs/json/json.h"

namespace tollbox::cli {
namespace {

bool StartsFormula(std::string_view text) {
  if (text.starts_with('\t') || text.starts_with('\r') || text.starts_with('\n')) return true;
  text.remove_prefix(std::min(text.find_first_not_of("\" \t\n\v\f\r"), text.size()));
  constexpr std::string_view kSigns[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return text.starts_with(sign); });
}

// A spreadsheet that splits at semicolons or tabs does not see our quotes, so for it a cell starts
// after each of those, and after each line break.
std::string Defused(std::string_view text) {
  std::string defused;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool starts_cell = i == 0 || std::string_view(";\t\r\n").contains(text[i - 1]);
    if (starts_cell && StartsFormula(text.substr(i))) defused += '\'';
    defused += text[i];
  }
  return defused;
}

std::string Field(const json::Value& value) {
  if (value.AsString() == nullptr) return value.IsNull() ? "" : json::Write(value);
  std::string text = Defused(value.Text());
  // Some spreadsheets also split at a semicolon, a tab or a space.
  if (text.find_first_of("\",;\t\r\n ") == std::string::npos) return text;
  return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

}  // namespace

std::string CsvHeading(const json::Object& row) {
  return absl::StrJoin(row, ",", [](std::string* out, const auto& cell) { *out += cell.first; });
}

std::string CsvRecord(const json::Object& row) {
  return absl::StrJoin(row, ",",
                       [](std::string* out, const auto& cell) { *out += Field(cell.second); });
}

}  // namespace tollbox::cli
