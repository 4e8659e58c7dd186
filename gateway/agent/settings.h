#pragma once

#include <absl/time/time.h>

#include <string>

#include "common/config/config.h"

namespace tollbox::gateway::agent {

// The `gateway.agent` section of the config.
struct Settings {
  // Faults are left in the section, for its Finish.
  static Settings Read(const config::Section& section);

  // Of the chat completions route. Empty if there is no model.
  std::string url;
  std::string model;
  std::string api_key;
  int max_steps = 12;
  // For a whole task, counting what is sent as well as what is written.
  int64_t max_tokens = 200'000;
  // What the model may write in one answer. Providers refuse more than their model can.
  int64_t max_answer_tokens = 8192;
  // For a whole task. A command that has started may finish.
  absl::Duration timeout = absl::Minutes(5);
  // How many requests to the model may be open at once.
  int concurrency = 8;
};

}  // namespace tollbox::gateway::agent
