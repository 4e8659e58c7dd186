#include "gateway/mcp/settings.h"

#include "gateway/mcp/origins.h"

namespace tollbox::gateway::mcp {

Settings Settings::Read(const config::Section& gateway) {
  const config::Section section = gateway.Child("mcp");
  Settings settings{.agent = agent::Settings::Read(gateway.Child("agent"))};
  settings.answer_within = section.Duration("answer_within", settings.answer_within);
  settings.allowed_origins = section.List("allowed_origins");
  if (!std::ranges::all_of(settings.allowed_origins, HasOrigin)) {
    section.Reject("allowed_origins", "must list origins, such as https://app.example.com");
  }
  return settings;
}

}  // namespace tollbox::gateway::mcp
