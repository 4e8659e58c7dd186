#pragma once

#include <absl/status/statusor.h>
#include <absl/time/civil_time.h>
#include <absl/time/time.h>

#include <string>
#include <string_view>

namespace tollbox::executor::tools::time {

// The rules come from ICU's own copy of the IANA database, so no name ever becomes a file's path.
// InvalidArgument, here and in the rest of this folder, is in words for the caller.
class Zone {
 public:
  // UTC.
  Zone() = default;
  // Takes, in any case, an IANA name, an offset such as +05:30 or GMT-8, or a common abbreviation.
  static absl::StatusOr<Zone> Find(std::string_view name);

  // Refuses a time that the clocks skipped, or showed twice.
  absl::StatusOr<absl::Time> Instant(absl::CivilSecond local) const;
  absl::Duration OffsetAt(absl::Time instant) const;

 private:
  // Empty if the offset is fixed.
  std::string name_;
  absl::Duration offset_;
};

}  // namespace tollbox::executor::tools::time
