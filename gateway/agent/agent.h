#pragma once

#include "gateway/agent/model.h"
#include "gateway/agent/settings.h"
#include "gateway/sessions/sessions.h"

namespace tollbox::gateway::agent {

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
