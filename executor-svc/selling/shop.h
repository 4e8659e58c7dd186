#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <filesystem>
#include <optional>
#include <string_view>

#include "common/config/config.h"

namespace tollbox::executor {

// What an executor insists on before it runs the code of paying strangers.
struct Shop {
  // Faults are noted in `config`, the executor's section of `root`.
  static Shop Read(const config::Section& root, const config::Section& config);

  // FailedPrecondition, with the cure, if `runsc` was over a year old when the shop opened. Today's
  // date plays no part, so no shop stops by itself.
  absl::Status CheckGvisor(const std::filesystem::path& runsc) const;

  bool is_selling = false;
  // It takes real money, and the operator has not allowed an old gVisor.
  bool needs_current_gvisor = false;
  // If this is not known, the shop is taken to have opened when its runsc was installed.
  std::optional<absl::Time> opened;
};

// The day that `runsc --version` names, as in "release-20260928.0". Nothing if it names none.
std::optional<absl::Time> ParseGvisorRelease(std::string_view version);
// Runs it to ask.
std::optional<absl::Time> GvisorRelease(const std::filesystem::path& runsc);

}  // namespace tollbox::executor
