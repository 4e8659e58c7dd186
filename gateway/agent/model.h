#pragma once

#include <absl/status/statusor.h>

#include "common/async/worker_pool.h"
#include "gateway/agent/settings.h"
#include "libs/json/value.h"

namespace tollbox::gateway::agent {

// The operator's model, behind an OpenAI-compatible chat API. It alone uses the key. Thread-safe.
class Model {
 public:
  // `settings` must outlive it.
  explicit Model(const Settings& settings);

  // Gives the assistant's next message. A busy or failing provider is asked a few times.
  // An error's message is fit to show the caller: it holds nothing that the provider wrote.
  Task<absl::StatusOr<json::Value>> Complete(json::Array messages, json::Array tools,
                                             absl::Time deadline);

 private:
  absl::StatusOr<json::Value> Post(const std::string& body, absl::Time deadline) const;

  const Settings& settings_;
  WorkerPool requests_;
};

}  // namespace tollbox::gateway::agent
