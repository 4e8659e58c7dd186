#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <vector>

#include "cli/framework/command.h"
#include "tollbox/history/v1/history.pb.h"

namespace tollbox::cli {

// --since and --until: each a day in UTC, an RFC 3339 time, or a length of time before now.
struct PeriodOptions {
  // They point into this object.
  void AddOptions(std::vector<Option>& options);
  // A day given to --until is included.
  absl::StatusOr<history::v1::Period> Read(absl::Time now) const;

  std::optional<std::string> since;
  std::optional<std::string> until;
};

}  // namespace tollbox::cli
