#include <absl/status/status_macros.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include "executor-svc/tools/pure.h"
#include "executor-svc/tools/time/written.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools::time {
namespace {

// At each place, the longest token wins.
std::string ToStrftime(std::string_view format) {
  if (format.contains('%')) return absl::StrReplaceAll(format, {{"%S.%f", "%E*S"}, {"%-", "%"}});
  // "mm" is the month to those who write dd/mm/yyyy, and the minute after a colon or an hour.
  return absl::StrReplaceAll(
      format,
      {{"YYYY", "%E4Y"}, {"yyyy", "%E4Y"}, {"YY", "%y"},       {"yy", "%y"},       {"MMMM", "%B"},
       {"MMM", "%b"},    {"MM", "%m"},     {"M", "%m"},        {"mm", "%m"},       {"dddd", "%A"},
       {"ddd", "%a"},    {"DD", "%d"},     {"dd", "%d"},       {"D", "%d"},        {"d", "%d"},
       {"HH", "%H"},     {"H", "%H"},      {"hh", "%I"},       {"h", "%I"},        {":mm", ":%M"},
       {":MM", ":%M"},   {"HHmm", "%H%M"}, {"HH.mm", "%H.%M"}, {"ss.SSS", "%E*S"}, {"ss", "%S"},
       {"SS", "%S"},     {"A", "%p"},      {"a", "%p"},        {"ZZ", "%Ez"},      {"Z", "%Ez"},
       {"XXX", "%Ez"},   {"'", ""}});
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
