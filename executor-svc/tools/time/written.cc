
#include "executor-svc/tools/time/written.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>

#include "executor-svc/tools/pure.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools::time {
namespace {

constexpr std::string_view kMonths[] = {"january",   "february", "march",    "april",
                                        "may",       "june",     "july",     "august",
                                        "september", "october",  "november", "december"};
constexpr std::string_view kWeekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                          "friday", "saturday", "sunday"};
constexpr std::string_view kFillers[] = {"at", "on", "of", "the", "st", "nd", "rd", "th"};

absl::Status Unreadable() {
  return Fail(
      "The input is not a full date that can be read, such as 2026-03-04T09:30:00Z or "
      "4 March 2026. Give its layout in format.");
}

// From 1. Zero if `word` is not the start of one of the names.
int PlaceAmong(std::span<const std::string_view> names, std::string_view word) {
  const auto found = std::ranges::find_if(names, [&](auto name) { return name.starts_with(word); });
  return word.size() < 3 || found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

int ToInt(std::string_view digits) {
  int number = 0;
  return absl::SimpleAtoi(digits, &number) ? number : 0;
}

// Rewrites compact forms, so that the rest need know only one of each.
std::string Regular(std::string_view text) {
  static const struct {
    LazyRE2 pattern;
    const char* rewrite;
  } kRewrites[] = {
      // JavaScript ends with a comment.
      {{R"((\d) \([^)]*\)$)"}, R"(\1)"},
      {{R"(^(\d{4})(\d\d)(\d\d)t?(\d\d)(\d\d)(\d\d))"}, R"(\1-\2-\3t\4:\5:\6)"},
      {{R"(^(\d{4})(\d\d)(\d\d)t?(\d\d)(\d\d))"}, R"(\1-\2-\3t\4:\5)"},
      {{R"(^(\d{4})(\d\d)(\d\d)\b)"}, R"(\1-\2-\3)"},
      {{R"((^| )(\d\d?) ?([ap]\.?m\b))"}, R"(\1\2:00\3)"},
  };
  std::string regular = absl::AsciiStrToLower(
      absl::StrReplaceAll(text, {{"\u00a0", " "}, {"\u202f", " "}, {"\u2212", "-"}}));
  absl::RemoveExtraAsciiWhitespace(&regular);
  for (const auto& [pattern, rewrite] : kRewrites) RE2::Replace(&regular, *pattern, rewrite);
  return regular;
}

struct TimeOfDay {
  int64_t seconds = 0;
  int milliseconds = 0;
  std::string offset;
};

absl::StatusOr<TimeOfDay> CutTimeOfDay(std::string& text) {
  static const LazyRE2 kTime = {
      R"((?:^|[ t:,_])(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)? ?(?:([ap])\.?m\b\.?)? ?)"
      R"(((?:utc|gmt)?[+-]\d\d?(?::?\d\d)?\b)?)"};
  int hour = 0, minute = 0;
  std::string second, fraction, half, offset;
  if (!RE2::PartialMatch(text, *kTime, &hour, &minute, &second, &fraction, &half, &offset)) {
    return TimeOfDay();
  }
  RE2::Replace(&text, *kTime, " ");
  const bool fits_half = half.empty() || (hour >= 1 && hour <= 12);
  if (!half.empty()) hour = hour % 12 + (half == "p" ? 12 : 0);
  // A leap second, and 24:00, run over into what follows.
  const TimeOfDay time{hour * 3600 + minute * 60 + ToInt(second),
                       ToInt((fraction + "000").substr(0, 3)), offset};
  if (!fits_half || minute > 59 || ToInt(second) > 60 || time.seconds > 24 * 3600) {
    return Fail("There is no such time of day.");
  }
  return time;
}

struct DateParts {
  std::vector<std::string_view> numbers;
  int month = 0;
  int weekday = 0;
  std::string_view zone;
};

absl::StatusOr<DateParts> SplitDate(std::string_view text) {
  static const LazyRE2 kGap = {R"([ ,./\[\]-]*)"};
  static const LazyRE2 kToken = {R"((\d+|[a-z]+(?:/[a-z][\w+-]*)*))"};
  DateParts parts;
  std::string_view token;
  while (RE2::Consume(&text, *kGap) && !text.empty()) {
    if (!RE2::Consume(&text, *kToken, &token)) return Unreadable();
    if (absl::ascii_isdigit(token.front())) {
      parts.numbers.push_back(token);
    } else if (parts.month == 0 && PlaceAmong(kMonths, token) != 0) {
      parts.month = PlaceAmong(kMonths, token);
    } else if (parts.weekday == 0 && PlaceAmong(kWeekdays, token) != 0) {
      parts.weekday = PlaceAmong(kWeekdays, token);
    } else if (!std::ranges::contains(kFillers, token)) {
      // A name in brackets may follow "Z", and changes nothing.
      if (!parts.zone.empty() && !token.contains('/')) return Unreadable();
      if (parts.zone.empty()) parts.zone = token;
    }
  }
  return parts;
}

absl::StatusOr<absl::CivilDay> ChooseDay(DateParts parts) {
  std::vector<std::string_view>& numbers = parts.numbers;
  if (numbers.size() != (parts.month == 0 ? 3 : 2)) return Unreadable();
  const bool year_first = numbers.front().size() == 4;
  if (!year_first) std::ranges::rotate(numbers, numbers.end() - 1);
  if (numbers[0].size() != 4) {
    return Fail("A short year is ambiguous. Give the layout in format, such as DD/MM/YY.");
  }
  int day = ToInt(numbers.back());
  int month = parts.month != 0 ? parts.month : ToInt(numbers[1]);
  if (parts.month == 0 && !year_first) {
    if (day != month && std::max(day, month) <= 12) {
      return Fail("The date is ambiguous: either number could be the month. Set format to ",
                  "DD/MM/YYYY or MM/DD/YYYY, followed by the layout of any time.");
    }
    if (month > 12) std::swap(day, month);
  }
  const absl::CivilDay date(ToInt(numbers[0]), month, day);
  if (date.month() != month || date.day() != day) return Fail("There is no such date.");
  const int weekday = static_cast<int>(absl::GetWeekday(date)) + 1;
  if (parts.weekday != 0 && parts.weekday != weekday) {
    return Fail("The weekday is wrong: ", absl::FormatCivilTime(date), " is a ",
                kWeekdays[weekday - 1], ".");
  }
  return date;
}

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

// The time of day and the zone are cut out of the text first. What is left must be a date.
absl::StatusOr<absl::Time> ReadAnyLayout(std::string_view text, const Zone& zone) {
  std::string rest = Regular(text);
  ABSL_ASSIGN_OR_RETURN(const TimeOfDay time, CutTimeOfDay(rest));
  ABSL_ASSIGN_OR_RETURN(const DateParts parts, SplitDate(rest));
  ABSL_ASSIGN_OR_RETURN(const absl::CivilDay day, ChooseDay(parts));

  // An offset outranks a name, which must still be one: any other word may change the meaning.
  Zone written = zone;
  for (const std::string_view name : {parts.zone, std::string_view(time.offset)}) {
    if (name.empty()) continue;
    ABSL_ASSIGN_OR_RETURN(written, Zone::Find(name));
  }
  ABSL_ASSIGN_OR_RETURN(const absl::Time second,
                        written.Instant(absl::CivilSecond(day) + time.seconds));
  return second + absl::Milliseconds(time.milliseconds);
}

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
