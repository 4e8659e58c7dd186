#pragma once

#include <span>
#include <string>
#include <string_view>

// A page on any site can make a browser post to a server on its user's machine. The Origin header,
// which the page cannot forge, tells them apart.
namespace tollbox::gateway::mcp {

// Whether it is a URL with a scheme and a host.
bool HasOrigin(std::string_view url);

// The gateway's own origin passes, and those `allowed`. For a gateway on loopback, so does any
// page that is served from loopback.
bool IsApproved(std::string_view origin, std::string_view public_url,
                std::span<const std::string> allowed);

}  // namespace tollbox::gateway::mcp
