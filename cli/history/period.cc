#include "cli/history/period.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

namespace tollbox::cli {
namespace {

std::optional<absl::Duration> ParseAge(std::string_view text) {
  if (int days = 0; text.ends_with('d') && absl::SimpleAtoi(absl::StripSuffix(text, "d"), &days)) {
    return days * absl::Hours(24);
  }
  absl::Duration age;
  return absl::ParseDuration(text, &age) ? std::optional(age) : std::nullopt;
}

// `into_day` is added to a day that has no time.
absl::StatusOr<absl::Time> ParseMoment(std::string_view flag, std::string_view text, absl::Time now,
                                       absl::Duration into_day) {
  absl::Time time;
  if (const auto age = ParseAge(text); age && *age >= absl::ZeroDuration()) return now - *age;
  if (absl::ParseTime("%Y-%m-%d", text, &time, nullptr)) return time + into_day;
  if (absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) return time;
  return absl::InvalidArgumentError(absl::StrCat(
      flag,
      " must be a day such as 2027-03-01, a time such as 2027-03-01T12:00:00Z, or an age "
      "such as 90m, 12h or 7d"));
}

void Store(absl::Time time, google::protobuf::Timestamp& stored) {
  stored.set_seconds(absl::ToUnixSeconds(time));
  stored.set_nanos(static_cast<int32_t>(
      absl::ToInt64Nanoseconds(absl::UTCTimeZone().At(time).subsecond) % 1'000'000'000));
}

}  // namespace

void PeriodOptions::AddOptions(std::vector<Option>& options) {
  options.insert(options.end(),
                 {{"--since", "WHEN", &since, "Such as 12h, 7d, 2027-03-01 (UTC) or a full time"},
                  {"--until", "WHEN", &until, "The same; a day is included"}});
}

absl::StatusOr<history::v1::Period> PeriodOptions::Read(absl::Time now) const {
  history::v1::Period period;
  absl::Time start = absl::InfinitePast();
  if (since) {
    ABSL_ASSIGN_OR_RETURN(start, ParseMoment("--since", *since, now, absl::ZeroDuration()));
    Store(start, *period.mutable_since());
  }
  if (until) {
    ABSL_ASSIGN_OR_RETURN(const absl::Time end,
                          ParseMoment("--until", *until, now, absl::Hours(24)));
    if (end <= start) return absl::InvalidArgumentError("--since must come before --until");
    Store(end, *period.mutable_until());
  }
  return period;
}

}  // namespace tollbox::cli
