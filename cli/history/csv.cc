#include "cli/history/csv.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "libs/json/json.h"

namespace tollbox::cli {
namespace {

bool StartsFormula(std::string_view text) {
  if (text.starts_with('\t') || text.starts_with('\r') || text.starts_with('\n')) return true;
  text = absl::StripLeadingAsciiWhitespace(text);
  constexpr std::string_view kSigns[] = {"=", "+", "-", "@", "＝", "＋", "－", "＠"};
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return text.starts_with(sign); });
}

std::string Field(const json::Value& value) {
  if (value.AsString() == nullptr) return value.IsNull() ? "" : json::Write(value);
  std::string text = absl::StrCat(StartsFormula(value.Text()) ? "'" : "", value.Text());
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
