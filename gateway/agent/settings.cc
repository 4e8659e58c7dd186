#include "gateway/agent/settings.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

namespace tollbox::gateway::agent {

Settings Settings::Read(const config::Section& section) {
  constexpr std::string_view kRoute = "/chat/completions";
  Settings settings;
  if (section.Keys().empty()) return settings;
  const std::string base = section.RequiredText("url");
  if (!base.starts_with("http://") && !base.starts_with("https://")) {
    section.Reject("url", "must start with http:// or https://");
  }
  settings.url = absl::StrCat(absl::StripSuffix(absl::StripSuffix(base, "/"), kRoute), kRoute);
  settings.model = section.RequiredText("model");
  settings.api_key = section.Secret("api_key").value_or("");
  settings.max_steps =
      static_cast<int>(section.Integer("max_steps", settings.max_steps, {.min = 1, .max = 100}));
  settings.max_tokens = section.Integer("max_tokens", settings.max_tokens, {.min = 1});
  settings.max_answer_tokens =
      section.Integer("max_answer_tokens", settings.max_answer_tokens, {.min = 1});
  settings.timeout = section.Duration("timeout", settings.timeout);
  settings.concurrency = static_cast<int>(
      section.Integer("concurrency", settings.concurrency, {.min = 1, .max = 256}));
  return settings;
}

}  // namespace tollbox::gateway::agent
