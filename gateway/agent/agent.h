#pragma once

#include <absl/status/statusor.h>

#include "common/async/worker_pool.h"
#include "gateway/agent/settings.h"
#include "gateway/sessions/sessions.h"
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

// Has the operator's model carry out a caller's instruction with a session's shell. The loop runs
// here, so only commands enter the sandbox, each as a free job that the policy decides.
// Thread-safe.
class Agent {
 public:
  Agent(Settings settings, Sessions& sessions)
      : settings_(std::move(settings)), sessions_(sessions), model_(settings_) {}

  bool has_model() const { return !settings_.url.empty(); }
  const Settings& settings() const { return settings_; }

  // Runs a request for operations::SandboxExecAgent, as Sessions::Run would. With no model, it is
  // refused before any offer. If the model fails before its first command, the job stays owed.
  Task<Answer<Reply>> Run(Request request, SessionRef session);

 private:
  Task<Answer<job::v1::Outcome>> Drive(const Request& request, const ParentJob& task);
  Task<Answer<Reply>> RunCommand(const Request& request, const ParentJob& task,
                                 std::optional<std::string> command);

  const Settings settings_;
  Sessions& sessions_;
  Model model_;
};

}  // namespace tollbox::gateway::agent
