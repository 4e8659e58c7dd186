#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <re2/re2.h>

#include <cmath>

#include "executor-svc/tools/pure.h"
#include "executor-svc/tools/strings/unicode.h"
#include "executor-svc/tools/time/written.h"

namespace tollbox::executor::tools {
namespace time {
namespace {

constexpr size_t kMaxTextBytes = 256;
// As seconds this is in the year 5138, and as milliseconds in 1973.
constexpr double kLeastMilliseconds = 1e11;
const LazyRE2 kNumber = {R"(-?\d+(\.\d+)?([eE][+-]?\d+)?)"};
const LazyRE2 kCompactDate = {R"((19|20|21)\d\d(0\d|1[0-2])[0-3]\d(\d{4}|\d{6})?)"};

absl::StatusOr<absl::Time> ReadEpoch(std::string_view text, std::string_view unit) {
  double number = 0;
  if (!RE2::FullMatch(text, *kNumber) || !absl::SimpleAtod(text, &number)) {
    return Fail("With that format, the input must be a number.");
  }
  const bool in_ms = unit.empty() ? std::abs(number) >= kLeastMilliseconds : unit == "unix_ms";
  // Rounding removes the error of the double, which would otherwise make .123 into .122.
  return absl::UnixEpoch() + absl::Milliseconds(std::round(in_ms ? number : number * 1000));
}

absl::StatusOr<absl::Time> Read(const json::Value& input, std::string_view format,
                                const Zone& zone) {
  const std::string_view text = input.AsNumber()
                                    ? input.AsNumber()->literal
                                    : unicode::TrimEnd(unicode::TrimStart(input.Text()));
  if (std::max(text.size(), format.size()) > kMaxTextBytes || text.contains('\0') ||
      format.contains('\0')) {
    return Fail("input and format must be plain text of at most ", kMaxTextBytes, " bytes.");
  }
  if (format == "unix" || format == "unix_ms") return ReadEpoch(text, format);
  static const LazyRE2 kStandard = {R"((?i)iso([ _-]?8601)?|rfc[ _-]?(3339|2?822|5322)|auto)"};
  if (!format.empty() && !RE2::FullMatch(format, *kStandard)) return ReadLayout(text, format, zone);
  if (input.AsNumber() && RE2::FullMatch(text, *kCompactDate)) {
    return Fail(
        "That number is ambiguous. If it is a date, send it as text; if not, set format to ",
        "unix or unix_ms.");
  }
  if (input.AsNumber()) return ReadEpoch(text, "");
  if (RE2::FullMatch(text, *kNumber) && !RE2::FullMatch(text, *kCompactDate)) {
    if (text.size() != 4) return ReadEpoch(text, "");
    return Fail("Four digits are ambiguous. Give a full date, or set format to unix.");
  }
  return ReadAnyLayout(text, zone);
}

}  // namespace
}  // namespace time

Output TimestampParse(const json::Value& arguments) {
  const std::string_view zone_name = arguments["timezone"].Text();
  ABSL_ASSIGN_OR_RETURN(const auto zone, time::Zone::Find(zone_name.empty() ? "UTC" : zone_name));
  ABSL_ASSIGN_OR_RETURN(const absl::Time instant,
                        time::Read(arguments["input"], arguments["format"].Text(), zone));
  const absl::TimeZone utc = absl::UTCTimeZone();
  if (const int64_t year = absl::ToCivilYear(instant, utc).year(); year < 1 || year > 9999) {
    return Fail("The time is not in the years 1 to 9999. A number is in seconds or milliseconds.");
  }
  json::Value output =
      json::Object{{"iso", absl::FormatTime("%E4Y-%m-%dT%H:%M:%E3SZ", instant, utc)},
                   {"unix", absl::ToUnixSeconds(instant)},
                   {"unixMs", absl::ToUnixMillis(instant)}};
  if (!zone_name.empty()) {
    // ISO 8601 has no seconds in an offset, though some zones had them before 1972.
    const auto minutes = static_cast<int>(absl::ToInt64Minutes(zone.OffsetAt(instant)));
    output.Set("local", absl::FormatTime("%E4Y-%m-%dT%H:%M:%E3S%Ez", instant,
                                         absl::FixedTimeZone(minutes * 60)));
  }
  return output;
}

}  // namespace tollbox::executor::tools
