#pragma once

#include "common/async/scope.h"
#include "gateway/mcp/tools/tool.h"
#include "gateway/services/services.h"

namespace tollbox::gateway::mcp {

// Answers every call in time. A job that needs longer goes on, and its caller gets a handle, with
// which any gateway gives the result. Thread-safe.
class Handles {
 public:
  // Work that outlasts its call runs in `scope`.
  Handles(const Services& services, Scope& scope, absl::Duration answer_within)
      : services_(services), scope_(scope), answer_within_(answer_within) {}

  // Fills in the call's `deadline` and `on_held`. `tool` must outlive the scope's work.
  Task<Answer<Result>> RunInTime(const Tool& tool, ToolCall call) const;

  // get_result, which takes a handle.
  Tool Collector() const;

 private:
  Task<Answer<Result>> Collect(ToolCall call) const;

  const Services& services_;
  Scope& scope_;
  const absl::Duration answer_within_;
};

}  // namespace tollbox::gateway::mcp
