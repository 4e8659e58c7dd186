#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "executor-svc/pool/booted.h"

namespace tollbox::executor {

// A sandbox that lasts for many commands. Its Guest runs them; this adds their ids and the time
// that was paid for. It ends when it is closed, when its sandbox dies, or when its time is up and
// it has neither a reservation nor a command in the foreground. Errors are those of sandbox.proto.
// Thread-safe, and no call blocks.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // It starts with no time, and one reservation, whose id is `id`. `scope` gets a task for each
  // command.
  Session(std::string id, Booted booted, Scope& scope, Metrics& metrics);

  // Completes once it has ended and its sandbox is gone. Its owner awaits this once.
  Task<> Run();

  // Whether it has time left.
  absl::Status Check() const;
  // Keeps it alive for a few minutes, until Release or Start. A repeat renews it.
  absl::Status Reserve(const std::string& job_id, bool for_command);
  // It then lasts at least `ttl` from now.
  absl::Status Release(const std::string& job_id, absl::Duration ttl);
  // Completes once the sandbox is gone.
  Task<> Close();

  // REQUIRES: ValidateCommand accepts it.
  absl::Status Start(const sandbox::v1::StartCommandRequest& request);
  // Works for a while after the session has ended, too. Only the reader for a command's own job
  // sets `collect_artifacts`, so that is how its outcome is known to be collected.
  Task<absl::StatusOr<sandbox::v1::ReadCommandResponse>> Read(
      const sandbox::v1::ReadCommandRequest& request, std::stop_token cancelled);
  bool HasStarted(const std::string& job_id) const { return Find(job_id).has_value(); }
  // Ends a command for the operator. An unknown one is no error.
  void Kill(const std::string& job_id);

  // The highest that iam-svc has placed it here with.
  int64_t epoch() const { return epoch_; }
  void RaiseEpoch(int64_t epoch) {
    for (int64_t old = epoch_; old < epoch && !epoch_.compare_exchange_weak(old, epoch);) {
    }
  }
  Guest& guest() const { return *guest_; }
  bool gone() const { return gone_.IsSet(); }
  // The time that it had left, if it was lost by our fault.
  absl::Duration TimeOwed() const;

 private:
  struct Reservation {
    absl::Duration lapses_at;
    bool for_command = false;
  };
  struct Command {
    std::string job_id;
    Guest::ProcessId process = 0;
    bool background = false;
    // Only its limits and artifact paths.
    job::v1::Job job;
    bool ended = false;
    // Its job's gateway has read its end.
    bool collected = false;
    absl::Duration ended_at = absl::ZeroDuration();
  };

  std::optional<Command> Find(const std::string& job_id) const;
  // Records its end.
  static Task<> Follow(std::shared_ptr<Session> self, Command command);
  // It runs, or its gateway is about to collect its outcome. Such a command is never forgotten,
  // which would refund it, and so it counts against the limit on commands at once.
  bool HoldsPlace(const Command& command) const;
  // Of the commands of that kind that hold no place.
  void ForgetOldest(bool background) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRoom(const std::string& job_id) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Tells the guest how long it is to last. Errors are those of Guest::Check.
  absl::Status UpdateExpiry() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string id_;
  const SandboxOptions options_;
  const std::shared_ptr<Guest> guest_;
  Scope& scope_;
  Metrics& metrics_;
  const Stopwatch clock_;
  const Latch gone_;
  std::atomic<int64_t> epoch_ = 0;

  mutable absl::Mutex mutex_;
  absl::Duration expires_at_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Reservation> reservations_ ABSL_GUARDED_BY(mutex_);
  // The newest is first, and one that has ended counts from then.
  std::list<Command> commands_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::executor
