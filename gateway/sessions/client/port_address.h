#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/config/config.h"

// The host names of sessions' ports, which are LABEL.DOMAIN.
namespace tollbox::gateway {

struct PortSettings {
  // In lower case. Empty if ports are off.
  std::string domain;
  // What one opening of a port may carry, both ways together.
  int64_t max_bytes = int64_t{1} << 30;
};

// Reads the `gateway.ports` section. Faults are left in it, for its Finish.
PortSettings ReadPortSettings(const config::Section& section);

// It has the scheme and the port of `public_url`, and no path.
std::string PortUrl(const PortSettings& settings, std::string_view public_url,
                    std::string_view label);

// What comes before the domain in a Host header, in lower case. Nothing if the header names the
// gateway itself, or is not below the domain.
std::optional<std::string> PortLabel(const PortSettings& settings, std::string_view public_url,
                                     std::string_view host);

}  // namespace tollbox::gateway
