#pragma once

#include <absl/time/time.h>

#include <span>
#include <string>
#include <string_view>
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

// A page on any site can make a browser post to a server on its user's machine. The Origin header,
// which the page cannot forge, tells them apart.
// The gateway's own origin passes, and those `allowed`. For a gateway on loopback, so does any
// page that is served from loopback.
bool IsApproved(std::string_view origin, std::string_view public_url,
                std::span<const std::string> allowed);

}  // namespace tollbox::gateway::mcp
