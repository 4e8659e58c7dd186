#include "executor-svc/tools/time/zone.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>
#include <unicode/basictz.h>
#include <unicode/strenum.h>

#include <map>
#include <memory>

#include "executor-svc/tools/pure.h"
#include "libs/text/text.h"

namespace tollbox::executor::tools::time {
namespace {

// In hours: those that mail headers define, and others that have only one meaning.
constexpr std::pair<std::string_view, int> kAbbreviations[] = {
    {"z", 0},    {"ut", 0},   {"utc", 0},  {"gmt", 0},  {"est", -5},  {"edt", -4},
    {"cst", -6}, {"cdt", -5}, {"mst", -7}, {"mdt", -6}, {"pst", -8},  {"pdt", -7},
    {"wet", 0},  {"west", 1}, {"cet", 1},  {"cest", 2}, {"eet", 2},   {"eest", 3},
    {"jst", 9},  {"kst", 9},  {"hkt", 8},  {"sgt", 8},  {"aest", 10}, {"aedt", 11},
};

std::optional<absl::Duration> FixedOffset(std::string_view name) {
  static const LazyRE2 kOffset = {R"((?:utc|gmt)? ?([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?)"};
  for (const auto& [abbreviation, hours] : kAbbreviations) {
    if (name == abbreviation) return absl::Hours(hours);
  }
  char sign = 0;
  int hours = 0;
  std::optional<int> minutes;
  if (!RE2::FullMatch(name, *kOffset, &sign, &hours, &minutes)) return std::nullopt;
  return (absl::Hours(hours) + absl::Minutes(minutes.value_or(0))) * (sign == '-' ? -1 : 1);
}

// By their lower case. ICU also has short names, but its BST is Bangladesh, so they are left out.
const std::map<std::string, std::string>& IanaNames() {
  static const auto& names = *new auto([] {
    std::map<std::string, std::string> found;
    UErrorCode error = U_ZERO_ERROR;
    const std::unique_ptr<icu::StringEnumeration> all(icu::TimeZone::createEnumeration(error));
    while (const char* name = U_SUCCESS(error) ? all->next(nullptr, error) : nullptr) {
      if (std::string_view(name).contains('/')) found[absl::AsciiStrToLower(name)] = name;
    }
    return found;
  }());
  return names;
}

// Every zone that ICU makes is a BasicTimeZone.
std::unique_ptr<icu::BasicTimeZone> RulesOf(const std::string& name) {
  return std::unique_ptr<icu::BasicTimeZone>(static_cast<icu::BasicTimeZone*>(
      icu::TimeZone::createTimeZone(icu::UnicodeString::fromUTF8(name))));
}

UDate ToIcu(absl::Time time) { return static_cast<UDate>(absl::ToUnixMillis(time)); }

}  // namespace

absl::StatusOr<Zone> Zone::Find(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
  Zone zone;
  if (const std::optional<absl::Duration> offset = FixedOffset(lower)) {
    zone.offset_ = *offset;
    return zone;
  }
  const auto found = IanaNames().find(absl::StrReplaceAll(lower, {{" ", "_"}}));
  if (found == IanaNames().end()) {
    return Fail(text::Quote(name),
                " is not a time zone with one known meaning. Use a name such as ",
                "Europe/London, or an offset such as +01:00.");
  }
  zone.name_ = found->second;
  return zone;
}

absl::StatusOr<absl::Time> Zone::Instant(absl::CivilSecond local) const {
  const absl::Time as_utc = absl::FromCivil(local, absl::UTCTimeZone());
  if (name_.empty()) return as_utc - offset_;

  const std::unique_ptr<icu::BasicTimeZone> rules = RulesOf(name_);
  const auto offset = [&](UTimeZoneLocalOption side) {
    int32_t standard = 0, saving = 0;
    UErrorCode error = U_ZERO_ERROR;
    rules->getOffsetFromLocal(ToIcu(as_utc), side, side, standard, saving, error);
    return absl::Milliseconds(standard + saving);
  };
  const absl::Duration before = offset(UCAL_TZ_LOCAL_FORMER), after = offset(UCAL_TZ_LOCAL_LATTER);
  if (before == after) return as_utc - before;
  return Fail("The clocks in ", name_, before < after ? " skip " : " twice show ",
              absl::FormatCivilTime(local), ". Add an offset, such as +01:00, to the input.");
}

absl::Duration Zone::OffsetAt(absl::Time instant) const {
  if (name_.empty()) return offset_;
  int32_t standard = 0, saving = 0;
  UErrorCode error = U_ZERO_ERROR;
  RulesOf(name_)->getOffset(ToIcu(instant), /*local=*/false, standard, saving, error);
  return absl::Milliseconds(standard + saving);
}

}  // namespace tollbox::executor::tools::time
