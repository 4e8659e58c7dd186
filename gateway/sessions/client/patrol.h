#pragma once

#include <absl/synchronization/mutex.h>

#include <atomic>
#include <map>
#include <optional>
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
  // In the background, unless it is being saved or too many others are.
  void StartSave(const Session& session, session::v1::Pause pause);
  Task<> Save(Session session, session::v1::Pause pause);
  // Deletes their objects, unless too many such tasks are under way. They then fall due again.
  Task<> Purge(std::vector<std::string> holders);

  const SessionClient& client_;
  absl::Mutex mutex_;
  // When each session's save began.
  std::map<std::string, absl::Time> saving_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int> purges_ = 0;
  Scope chores_;
  // For the thread below. Until iam-svc first answers it may be starting, which is no news.
  bool failing_ = true;
  std::optional<Periodic> rounds_{[this] { return Tick(); }};
};

}  // namespace tollbox::gateway
