#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <atomic>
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

  // As OpenSession in sandbox.proto. It waits up to `patience` for memory that jobs hold. Errors
  // are those of Slots, and ResourceExhausted if no place is free.
  Task<absl::StatusOr<std::shared_ptr<Session>>> Open(sandbox::v1::SandboxName name, Shape shape,
                                                      std::string caller, absl::Duration patience);
  // One that has ended is found for a little longer, so that its last outcomes can be read.
  absl::StatusOr<std::shared_ptr<Session>> Find(const sandbox::v1::SandboxName& name) const;
  absl::StatusOr<std::shared_ptr<Session>> FindAtAnyEpoch(const std::string& id) const;
  // Ends a command for the operator, in whichever session has it.
  void Kill(const std::string& job_id);

  // Closes parked sessions, the oldest first, until there is room for `demand` or none is left.
  Task<> MakeRoom(const Demand& demand);

  // From now on it takes no new work, and asks that its sessions be paused.
  void Drain() { draining_ = true; }
  bool draining() const { return draining_; }
  // Whether any session has files that only this executor has.
  bool HasUnparked() const;
  // Records that a gateway is looking after the sessions here, and says how long ago one last was.
  void NoteGateway();
  absl::Duration GatewaySilence() const;

  InputLog& inputs() { return inputs_; }

 private:
  // The listed session if it has that epoch, or null if it is to be replaced.
  absl::StatusOr<std::shared_ptr<Session>> FindCurrent(const sandbox::v1::SandboxName& name) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasPlace() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Whether it lacks what an eviction could give it.
  bool LacksRoom(const Demand& demand) const;
  // Null if none is parked.
  std::shared_ptr<Session> EvictOldest(bool only_on_disk) const;
  Task<absl::StatusOr<Booted>> Boot(const Shape& shape, Demand demand, absl::Duration patience);
  // Runs the session, and then takes it off the table.
  Task<> Keep(std::string id, std::shared_ptr<Session> session);

  const int places_;
  Slots& slots_;
  Pool& pool_;
  Metrics& metrics_;
  InputLog inputs_;
  std::atomic<bool> draining_ = false;
  const Stopwatch clock_;
  mutable absl::Mutex mutex_;
  absl::Duration gateway_heard_at_ ABSL_GUARDED_BY(mutex_) = -absl::InfiniteDuration();
  std::map<std::string, std::shared_ptr<Session>> sessions_ ABSL_GUARDED_BY(mutex_);
  int starting_ ABSL_GUARDED_BY(mutex_) = 0;
  std::stop_source stopping_;
  WorkerPool starters_;
  Scope scope_;
};

}  // namespace tollbox::executor
