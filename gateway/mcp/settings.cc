#include "gateway/mcp/settings.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <boost/url/parse.hpp>
#include <optional>

namespace tollbox::gateway::mcp {
namespace {

struct WebOrigin {
  static std::optional<WebOrigin> Of(std::string_view text) {
    const auto url = boost::urls::parse_uri(text);
    if (!url || url->encoded_host().empty() || url->has_userinfo()) return std::nullopt;
    WebOrigin origin{absl::AsciiStrToLower(std::string_view(url->scheme())),
                     absl::AsciiStrToLower(std::string_view(url->encoded_host())), url->port()};
    if (origin.port == (origin.scheme == "https" ? "443" : "80")) origin.port.clear();
    return origin;
  }

  bool IsLoopback() const { return host == "localhost" || host == "127.0.0.1" || host == "[::1]"; }
  bool operator==(const WebOrigin&) const = default;

  std::string scheme;
  std::string host;
  std::string port;
};

}  // namespace

Settings Settings::Read(const config::Section& gateway) {
  const config::Section section = gateway.Child("mcp");
  Settings settings{.agent = agent::Settings::Read(gateway.Child("agent"))};
  settings.answer_within = section.Duration("answer_within", settings.answer_within);
  settings.allowed_origins = section.List("allowed_origins");
  if (std::ranges::contains(settings.allowed_origins, std::optional<WebOrigin>(), WebOrigin::Of)) {
    section.Reject("allowed_origins", "must list origins, such as https://app.example.com");
  }
  return settings;
}

bool IsApproved(std::string_view origin, std::string_view public_url,
                std::span<const std::string> allowed) {
  const std::optional<WebOrigin> theirs = WebOrigin::Of(origin);
  const std::optional<WebOrigin> ours = WebOrigin::Of(public_url);
  if (!theirs) return false;
  if (theirs == ours || (ours && ours->IsLoopback() && theirs->IsLoopback())) return true;
  return std::ranges::contains(allowed, theirs, WebOrigin::Of);
}

}  // namespace tollbox::gateway::mcp
