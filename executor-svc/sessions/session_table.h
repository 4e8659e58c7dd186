#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "common/async/periodic.h"
#include "common/async/worker_pool.h"
#include "executor-svc/sessions/session.h"

namespace tollbox::executor {

// The executor's sessions. Their places and threads are their own, so that no number of them holds
// up a one-shot job. Thread-safe.
class SessionTable {
 public:
  SessionTable(int places, Slots& slots, const egress::Gate& gate, Metrics& metrics);

  // For an id that lives already, renews its first reservation. It waits up to `patience` for
  // memory that jobs hold. Errors are those of Slots, and ResourceExhausted if no place is free.
  Task<absl::StatusOr<std::shared_ptr<Session>>> Open(std::string id, Shape shape,
                                                      std::string caller, absl::Duration patience);
  // One that has ended is found for a little longer, so that its last outcomes can be read.
  absl::StatusOr<std::shared_ptr<Session>> Find(const std::string& id) const;

 private:
  absl::Status TakePlace();
  Task<absl::StatusOr<Booted>> Boot(const Shape& shape, std::string caller,
                                    absl::Duration patience);
  // Needs the lock. Gives the session of that id, which is another if two raced.
  std::shared_ptr<Session> Add(const std::string& id, std::shared_ptr<Session> session);
  // Only this destroys sessions, since that blocks.
  absl::Duration Reap();

  const int places_;
  Slots& slots_;
  const egress::Gate& gate_;
  Metrics& metrics_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Session>> sessions_;
  // No longer to be found, and waiting for their last user to let go.
  std::vector<std::shared_ptr<Session>> retired_;
  int starting_ = 0;
  WorkerPool starters_;
  Periodic reaper_{[this] { return Reap(); }};
};

}  // namespace tollbox::executor
