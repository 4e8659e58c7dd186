#include <absl/status/status_macros.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>

#include "executor-svc/tools/pure.h"
#include "executor-svc/tools/time/written.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools::time {
namespace {

// Of the tokens that start alike, the longest comes first.
constexpr std::pair<std::string_view, std::string_view> kTokens[] = {
    {"YYYY", "%E4Y"},   {"yyyy", "%E4Y"}, {"YY", "%y"},   {"yy", "%y"},   {"MMMM", "%B"},
    {"MMM", "%b"},      {"mmmm", "%B"},   {"mmm", "%b"},  {"MM", "%m"},   {"M", "%m"},
    {"mm", "%m"},       {"m", "%m"},      {"dddd", "%A"}, {"ddd", "%a"},  {"EEEE", "%A"},
    {"EEE", "%a"},      {"DD", "%d"},     {"dd", "%d"},   {"D", "%d"},    {"d", "%d"},
    {"HH", "%H"},       {"H", "%H"},      {"hh", "%I"},   {"h", "%I"},    {"ss.SSSSSS", "%E*S"},
    {"ss.SSS", "%E*S"}, {"ss", "%S"},     {"SS", "%S"},   {"A", "%p"},    {"a", "%p"},
    {"'Z'", "%Ez"},     {"ZZ", "%Ez"},    {"Z", "%Ez"},   {"XXX", "%Ez"},
};

std::string FromTokens(std::string_view format) {
  static const LazyRE2 kQuoted = {R"('([^']*)'|\[([^\]]*)\])"};
  std::string conversions;
  bool after_hour = false;
  while (!format.empty()) {
    const auto* token =
        std::ranges::find_if(kTokens, [&](const auto& it) { return format.starts_with(it.first); });
    std::string_view quoted, bracketed;
    if (token != std::end(kTokens)) {
      // People write both "mm" and "MM" for the month, and both for the minute.
      conversions += after_hour && token->second == "%m" ? "%M" : token->second;
      after_hour = token->second == "%H" || token->second == "%I";
      format.remove_prefix(token->first.size());
    } else if (RE2::Consume(&format, *kQuoted, &quoted, &bracketed)) {
      absl::StrAppend(&conversions, quoted, bracketed);
    } else {
      conversions += format.front();
      format.remove_prefix(1);
    }
  }
  return conversions;
}

std::string ToStrftime(std::string_view format) {
  // Abseil's %Y takes every digit that follows.
  const std::string conversions =
      format.contains('%')
          ? absl::StrReplaceAll(format, {{"%S.%f", "%E*S"}, {"%-", "%"}, {"%Y%", "%E4Y%"}})
          : FromTokens(format);
  // With no AM or PM the clock has 24 hours, or 12:30 would be half past midnight.
  return conversions.contains("%p") ? conversions
                                    : absl::StrReplaceAll(conversions, {{"%I", "%H"}});
}

// Abseil would take a missing year for 1970, and would skip over a zone's name.
absl::Status CheckFormat(const std::string& format) {
  static const LazyRE2 kYear = {R"(%(E4)?[YyFDs])"};
  static const LazyRE2 kMonth = {R"(%[mbBhFDs])"};
  if (!RE2::PartialMatch(format, *kYear) || !RE2::PartialMatch(format, *kMonth)) {
    return Fail("format needs a year and a month, as in %d/%m/%Y or DD/MM/YYYY.");
  }
  if (format.contains("%Z")) return Fail("format cannot have %Z. Use %z, or set timezone.");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<absl::Time> ReadLayout(std::string_view text, std::string_view format,
                                      const Zone& zone) {
  static const LazyRE2 kOffset = {R"(%(E\*?|:+)?z|%s)"};
  const std::string conversions = ToStrftime(format);
  ABSL_RETURN_IF_ERROR(CheckFormat(conversions));
  absl::Time time;
  std::string error;
  if (!absl::ParseTime(conversions, text, &time, &error)) {
    return Fail(text::Quote(text), " is not a valid time in the format ", text::Quote(format), ".");
  }
  const absl::TimeZone::CivilInfo local = absl::UTCTimeZone().At(time);
  if (local.cs.year() < 100) return Fail("The year has under three digits. Use %y or YY for two.");
  if (local.cs.year() > 9999 || RE2::PartialMatch(conversions, *kOffset)) return time;
  ABSL_ASSIGN_OR_RETURN(const absl::Time second, zone.Instant(local.cs));
  return second + local.subsecond;
}

}  // namespace tollbox::executor::tools::time
