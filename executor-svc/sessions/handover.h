#pragma once

#include <absl/time/time.h>

#include <optional>

#include "executor-svc/sessions/session_table.h"
#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor {

// How a stopping executor parts with its sessions. It goes on serving them for a while, and then
// waits for the gateways to save and park them. For one thread at a time.
class Handover {
 public:
  Handover(SessionTable& sessions, absl::Duration serving_time)
      : sessions_(sessions), serving_time_(serving_time) {}

  // Whether the executor should stay up. The first call starts the clock.
  bool IsUnderWay();
  // When to give up on it.
  absl::Duration timeout() const;

 private:
  SessionTable& sessions_;
  const absl::Duration serving_time_;
  std::optional<Stopwatch> stopping_;
};

}  // namespace tollbox::executor
