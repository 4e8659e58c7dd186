#pragma once

#include <absl/status/statusor.h>

#include "common/async/worker_pool.h"
#include "gateway/agent/settings.h"
#include "libs/json/value.h"

namespace tollbox::gateway::agent {

struct Completion {
  json::Value message;
  // As the API has it, such as "stop", "tool_calls", "length" or "content_filter".
  std::string finish_reason;
  // Sent and written. It is estimated if the provider does not say.
  int64_t tokens = 0;
};

// The operator's model, behind an OpenAI-compatible chat API. It alone uses the key. Thread-safe.
class Model {
 public:
  // `settings` must outlive it.
  explicit Model(const Settings& settings);

  // Gives the assistant's next message, of at most `max_tokens`. A busy or failing provider is
  // asked a few times. An error's message is fit to show the caller: it holds nothing that the
  // provider wrote.
  Task<absl::StatusOr<Completion>> Complete(json::Array messages, json::Array tools,
                                            int64_t max_tokens, absl::Time deadline);

 private:
  absl::StatusOr<Completion> Post(const std::string& body, absl::Time deadline) const;

  const Settings& settings_;
  WorkerPool requests_;
};

}  // namespace tollbox::gateway::agent
