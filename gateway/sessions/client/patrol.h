#pragma once

#include <absl/synchronization/mutex.h>

#include <optional>
#include <set>
#include <string>

#include "common/async/periodic.h"
#include "common/async/scope.h"
#include "gateway/sessions/client/session_client.h"

namespace tollbox::gateway {

// This gateway's share of what sessions need unasked. Every second it renews or closes sandboxes,
// starts the saves that are due, orders refunds of lost time, and empties the store of what has
// ended. Thread-safe.
class Patrol {
 public:
  explicit Patrol(const SessionClient& client) : client_(client) {}

  // One round, now. It does not wait for the saves.
  Task<absl::Status> Round(absl::Duration patience = kCallTimeout);

  // Ends the rounds, and then pauses every session. It blocks.
  void PauseAll();

 private:
  absl::Duration Tick();
  // Runs `chore` in the background, unless this holder has one or there are too many.
  void Start(const std::string& holder, Task<> chore);
  Task<> Finish(std::string holder, Task<> chore);

  const SessionClient& client_;
  absl::Mutex mutex_;
  std::set<std::string> busy_ ABSL_GUARDED_BY(mutex_);
  Scope chores_;
  // For the thread below. Until iam-svc first answers it may be starting, which is no news.
  bool failing_ = true;
  std::optional<Periodic> rounds_{[this] { return Tick(); }};
};

}  // namespace tollbox::gateway
