#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "executor-svc/pool/booted.h"
#include "executor-svc/sessions/commands.h"
#include "executor-svc/sessions/input_log.h"
#include "executor-svc/sessions/ports.h"
#include "executor-svc/sessions/watches.h"

namespace tollbox::executor {

// One placement of a session: a sandbox that lasts for many commands. It follows the renewals that
// gateways bring from iam-svc. It ends when it is closed, when its sandbox dies, or when its time
// is up and no job has it. Errors are those of sandbox.proto. Thread-safe, and no call blocks.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // What all sessions share. `scope` gets a task for each command.
  struct Shared {
    Scope& scope;
    InputLog& inputs;
    Metrics& metrics;
  };

  // What a reservation is for. Each but kPausing lapses within minutes, and a repeat renews it.
  enum class Purpose {
    // These two keep it from expiring. The second also keeps it from being paused.
    kJob,
    kCommand,
    // A file is arriving, and changes nothing yet.
    kTransfer,
    // A file is changing, so it cannot be paused.
    kEdit,
    // Its processes are suspended while its files are read, and then until the pause is committed.
    kPausing,
    kPause,
  };

  // What tells whether its files may have changed between two moments.
  struct Activity {
    bool operator==(const Activity&) const = default;

    // Rises with each thing that a caller does.
    int64_t count = 0;
    // A command or a file is under way.
    bool busy = false;
  };

  // What the files were like when they were last packed whole.
  struct Packed {
    int64_t save = 0;
    Activity activity;
    std::string fingerprint;
    bool settled = false;
  };

  // It starts with no time, and a reservation that its first renewal ends.
  Session(const sandbox::v1::SandboxName& name, Booted booted, Shared shared);

  // Completes once it has ended and its sandbox is gone. Its owner awaits this once.
  Task<> Run();
  // Completes then too.
  Task<> Close();

  // Renews that first reservation.
  absl::Status KeepOpening();
  // Gives a parked one a new epoch, and such a reservation.
  absl::Status Reopen(int64_t epoch);
  sandbox::v1::SandboxReport Renew(const sandbox::v1::Renewal& renewal);
  // Closes it if it is parked, and says whether it did.
  bool Evict();

  absl::Status Reserve(const std::string& id, Purpose purpose,
                       const job::v1::Command& command = {});
  absl::Status Release(const std::string& id);

  // REQUIRES: ValidateCommand accepts it.
  absl::Status Start(const sandbox::v1::StartCommandRequest& request);
  // Works for a while after the session has ended, too. Only the reader for a command's own job
  // sets `collect_artifacts`, so that is how its outcome is known to be collected.
  Task<absl::StatusOr<sandbox::v1::ReadCommandResponse>> Read(
      const sandbox::v1::ReadCommandRequest& request, std::stop_token cancelled);
  absl::Status Control(const sandbox::v1::ControlCommandRequest& request);
  sandbox::v1::ListCommandsResponse List();
  absl::StatusOr<sandbox::v1::UpdateContextsResponse> UpdateContexts(
      const sandbox::v1::UpdateContextsRequest& request);
  bool HasStarted(const std::string& job_id);
  // Ends a command for the operator. An unknown one is no error.
  void Kill(const std::string& job_id);

  // SessionPausing, if it is.
  absl::Status CheckNotPausing() const;

  // As Ports has them.
  absl::StatusOr<std::shared_ptr<Ports::Connection>> Connect(
      const sandbox::v1::ConnectPortRequest& request);
  absl::StatusOr<std::shared_ptr<Ports::Connection>> FindConnection(uint32_t id) {
    return ports_.Find(id);
  }

  // Counts a pack that is under way, for as long as the result is kept.
  absl::StatusOr<std::shared_ptr<void>> BeginPacking();
  Activity activity();
  Packed packed() const;
  void set_packed(Packed packed);

  int64_t epoch() const;
  // When it was parked, if it still is.
  std::optional<absl::Time> parked_since() const;
  const std::shared_ptr<Guest>& guest() const { return guest_; }
  Watches& watches() { return watches_; }
  bool on_disk() const { return on_disk_; }
  bool gone() const { return gone_.IsSet(); }

 private:
  struct Reservation {
    absl::Duration lapses_at;
    Purpose purpose;
    // For a cell.
    std::string interpreter = {};
  };

  // Records the end of a command.
  static Task<> Follow(std::shared_ptr<Session> self, Guest::ProcessId process, Latch followed);
  void End(Commands::Command& command, const job::v1::Outcome& outcome)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Apply(const sandbox::v1::Renewal& renewal) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckRoom(const job::v1::Command& command) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  size_t CountReserved(Purpose purpose) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // A command is in the foreground or about to be, or a file is changing.
  bool IsWorking() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // It is suspended, or will be once it is no longer working.
  bool IsPausing() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Touch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Unpark() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Closes it if it has used much CPU time while it was suspended and nothing of ours ran in it.
  // Call it whenever a pack begins or ends, and now and then.
  absl::Status AuditRest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Tells the guest how long it is to last, and whether to run. Errors are those of Guest::Check.
  absl::Status Update() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string id_;
  const std::shared_ptr<Guest> guest_;
  const bool on_disk_;
  const Shared shared_;
  const Stopwatch clock_;
  const Latch gone_;
  Ports ports_{guest_};
  Watches watches_{guest_};

  mutable absl::Mutex mutex_;
  int64_t epoch_ ABSL_GUARDED_BY(mutex_);
  // Unspecified until its first renewal.
  sandbox::v1::Mode mode_ ABSL_GUARDED_BY(mutex_) = sandbox::v1::MODE_UNSPECIFIED;
  struct Parking {
    int64_t epoch;
    absl::Time since;
  };
  std::optional<Parking> parking_ ABSL_GUARDED_BY(mutex_);
  // The sandbox's CPU time at the last audit, if it was at rest then and has been since.
  std::optional<absl::Duration> rested_from_ ABSL_GUARDED_BY(mutex_);
  absl::Duration cpu_time_at_rest_ ABSL_GUARDED_BY(mutex_);
  absl::Duration expires_at_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Reservation> reservations_ ABSL_GUARDED_BY(mutex_);
  Commands commands_ ABSL_GUARDED_BY(mutex_);
  std::vector<sandbox::v1::Context> contexts_ ABSL_GUARDED_BY(mutex_);
  // One for each command whose end is yet to be recorded.
  std::vector<Latch> following_ ABSL_GUARDED_BY(mutex_);
  int64_t touches_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Duration touched_at_ ABSL_GUARDED_BY(mutex_);
  int packs_ ABSL_GUARDED_BY(mutex_) = 0;
  Packed packed_ ABSL_GUARDED_BY(mutex_);
};

// What a call gives for a session that is being paused.
absl::Status SessionPausing();

}  // namespace tollbox::executor
