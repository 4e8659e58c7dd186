#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "common/async/scope.h"
#include "common/async/worker_pool.h"
#include "executor-svc/pool/pool.h"
#include "executor-svc/sessions/session.h"

namespace tollbox::executor {

// The executor's sessions. Their places and threads are their own, so that no number of them holds
// up a one-shot job. Thread-safe.
class SessionTable {
 public:
  SessionTable(int places, Slots& slots, Pool& pool, Metrics& metrics);
  // Closes them all.
  ~SessionTable();

  // For an id that lives already, renews its first reservation. It waits up to `patience` for
  // memory that jobs hold. Errors are those of Slots, and ResourceExhausted if no place is free.
  Task<absl::StatusOr<std::shared_ptr<Session>>> Open(std::string id, Shape shape,
                                                      std::string caller, absl::Duration patience);
  // One that has ended is found for a little longer, so that its last outcomes can be read.
  absl::StatusOr<std::shared_ptr<Session>> Find(const std::string& id) const;
  // Ends a command for the operator, in whichever session has it.
  void Kill(const std::string& job_id);

 private:
  absl::Status TakePlace();
  Task<absl::StatusOr<Booted>> Boot(const Shape& shape, std::string caller,
                                    absl::Duration patience);
  // Runs the session, and then takes it off the table.
  Task<> Keep(std::string id, std::shared_ptr<Session> session);

  const int places_;
  Slots& slots_;
  Pool& pool_;
  Metrics& metrics_;
  mutable absl::Mutex mutex_;
  std::map<std::string, std::shared_ptr<Session>> sessions_ ABSL_GUARDED_BY(mutex_);
  int starting_ ABSL_GUARDED_BY(mutex_) = 0;
  std::stop_source stopping_;
  WorkerPool starters_;
  Scope scope_;
};

}  // namespace tollbox::executor
