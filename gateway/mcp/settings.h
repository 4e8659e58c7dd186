#pragma once

#include <absl/time/time.h>

#include <string>
#include <vector>

#include "common/config/config.h"
#include "gateway/agent/settings.h"

namespace tollbox::gateway::mcp {

// The `gateway.mcp` and `gateway.agent` sections of the config.
struct Settings {
  // Faults are left in the section, for its Finish.
  static Settings Read(const config::Section& gateway);

  // Most clients give up after a minute.
  absl::Duration answer_within = absl::Seconds(50);
  // Web origins that may call, beside the gateway's own.
  std::vector<std::string> allowed_origins;
  agent::Settings agent;
};

}  // namespace tollbox::gateway::mcp
