#pragma once

#include <absl/time/time.h>

#include <string>
#include <vector>

#include "common/config/config.h"

namespace tollbox::gateway::mcp {

// The `gateway.mcp` section of the config.
struct Settings {
  // Faults are left in the section, for its Finish.
  static Settings Read(const config::Section& section);

  // Most clients give up after a minute.
  absl::Duration answer_within = absl::Seconds(50);
  // Web origins that may call, beside the gateway's own.
  std::vector<std::string> allowed_origins;
};

}  // namespace tollbox::gateway::mcp
