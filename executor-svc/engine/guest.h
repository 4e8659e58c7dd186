#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "common/async/latch.h"
#include "common/async/scope.h"
#include "common/async/task.h"
#include "executor-svc/capacity/slots.h"
#include "executor-svc/egress/proxy.h"
#include "executor-svc/engine/process.h"
#include "executor-svc/launchers/launcher.h"
#include "executor-svc/telemetry/metrics.h"

namespace tollbox::executor {

// What a call gives for a sandbox that has ended by no fault of ours.
absl::Status SessionEnded();

// Ends the standard error of a command that HaltJob killed.
inline constexpr std::string_view kOperatorNotice = "tollbox: the operator ended this job\n";

// The one way into a running sandbox. It starts processes, holds them to their limits, and carries
// the requests that files.h makes. A one-shot job uses it for one process, and a session for many.
//
//   CO_ASSIGN_OR_RETURN(const Guest::ProcessId id, guest.Start(start, Assignment{limits, input}));
//   CO_ASSIGN_OR_RETURN(const auto result, co_await guest.Read(id, {}));
//
// A job may have taken the init over, so time and memory here are bounded whatever the init says.
// Once a process has started, even the death of the sandbox is an outcome. Only a fault of ours,
// such as a kill for memory that others used, leaves it with an error.
//
// Thread-safe, and no call blocks. A thread of its own sleeps until the init speaks, the meter
// rings or a deadline comes. Waiters go on in that thread, and it destroys the sandbox at the end.
class Guest {
 public:
  using ProcessId = uint32_t;
  enum class Stream { kStdout, kStderr };

  struct ReadOptions {
    OutputOffsets from;
    // The longest wait for the process to end.
    absl::Duration wait = absl::InfiniteDuration();
    // Whether new output ends the wait too.
    bool wake_on_output = false;
    std::stop_token cancelled;
    // As Reading has them.
    size_t max_bytes = SIZE_MAX;
    bool with_results = false;
  };

  // Dropping the last pointer closes it. `scope` has its thread, and so waits until the sandbox is
  // gone. `proxy` is null with no network.
  static std::shared_ptr<Guest> Attach(std::unique_ptr<Sandbox> sandbox,
                                       std::unique_ptr<egress::Proxy> proxy,
                                       job::v1::Isolation isolation, Scope& scope);

  // With no assignment the process has no limits of its own, and its input stays open.
  absl::StatusOr<ProcessId> Start(const guest::Start& start, std::optional<Assignment> assignment);
  // Unavailable: the process has ended.
  absl::Status Assign(ProcessId id, Assignment assignment);
  // These do nothing once the process has ended.
  void AddInput(ProcessId id, std::string_view bytes);
  void CloseInput(ProcessId id);
  void Signal(ProcessId id, int signal);
  void Resize(ProcessId id, guest::TerminalSize size);
  // As Process has them.
  void Acknowledge(ProcessId id, int64_t offset);
  void Pace(ProcessId id, int64_t read_bytes);
  // It has neither ended nor been stopped.
  bool IsRunning(ProcessId id);
  size_t UnsentInputBytes(ProcessId id);
  // Waits until there are none. False if that took too long, or the process has ended.
  Task<bool> AwaitInputSent(ProcessId id, absl::Duration timeout);
  // Sends SIGTERM to all that it started, and SIGKILL to what is left after a grace.
  void Terminate(ProcessId id);
  // As by SIGKILL, with all that it started. `notice` ends its standard error.
  void Kill(ProcessId id, std::string_view notice = "");
  // Gives its output, and its outcome if it has one when the wait ends. It works after the sandbox
  // has ended, too. NotFound: it is forgotten.
  Task<absl::StatusOr<sandbox::v1::ReadCommandResponse>> Read(ProcessId id, ReadOptions options);
  // The same until one stream ends a line, for a process that answers questions.
  Task<absl::StatusOr<job::v1::Outcome>> ReadLine(ProcessId id, OutputOffsets from, Stream stream,
                                                  absl::Duration wait);
  // What its record holds, until Forget.
  size_t KeptBytes(ProcessId id) const;
  // Whoever waits for one that has not ended gets NotFound.
  void Forget(ProcessId id);

  // Gives the init's kDone or kFailed. An init that does not answer loses its sandbox. It has
  // minutes for a request whose work grows with the files, and does nothing else meanwhile.
  Task<absl::StatusOr<guest::Frame>> Ask(guest::Type type, std::string payload);
  absl::StatusOr<Usage> Measure();

  // SessionEnded, or our fault, once it is ending.
  absl::Status Check() const;
  // Whether neither the sandbox nor any process in it has ended.
  bool IsIntact() const;
  // Stops the processes that there are now, with their clocks, and kills those that are paced.
  // Later ones run. A process can evade this, which only its CPU time then shows.
  void SetSuspended(bool suspended);
  // Stops all in it until its next use, where an idle sandbox has a cost. It does nothing while we
  // wait for the init.
  void Freeze();
  // Keeps the lease until the sandbox is gone.
  void Hold(Slots::Lease memory);
  // It ends by itself after that long, unless this is called again. Errors are those of Check.
  absl::Status ExpireIn(absl::Duration time);
  // Kills the sandbox now, and destroys it in the background.
  void Close();

  struct Ending {
    SessionEnd cause;
    // Whether its processes, mounts and cgroups are known to be gone.
    bool destroyed = false;
  };
  Task<Ending> AwaitGone() const;

  const job::v1::Isolation& isolation() const { return isolation_; }
  // As Sandbox has it.
  std::shared_ptr<const void> origin() const;

 private:
  struct Request {
    bool is_slow = false;
    absl::Duration due_at;
    Latch answered;
    std::optional<guest::Frame> answer;
  };

  Guest(std::unique_ptr<Sandbox> sandbox, std::unique_ptr<egress::Proxy> proxy,
        job::v1::Isolation isolation);
  static Task<> Listen(std::shared_ptr<Guest> self);
  // Does what is due, and sleeps until more is. False once the sandbox is ending.
  bool Turn();
  void Destroy();

  // These two give the time until they are next needed. An error loses the sandbox.
  absl::StatusOr<absl::Duration> Receive() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<absl::Duration> Enforce() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Dispatch(guest::Frame frame) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Reads the meter, and acts on the limits that the sandbox has met.
  absl::Status UpdateUsage() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Finish(Process& process, std::optional<guest::Exited> exited)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void End(SessionEnd cause) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckLocked() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null if it has ended or is forgotten, or the sandbox is ending.
  Process* FindRunning(ProcessId id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Acts on a process that FindRunning gives.
  void WithRunning(ProcessId id, absl::FunctionRef<void(Process&, Channel&)> act);
  void Wake() const;

  const job::v1::Isolation isolation_;
  const Stopwatch clock_;
  const UniqueFd wake_;
  const Latch gone_;

  mutable absl::Mutex mutex_;
  // Not to be used once `ending_` is set.
  std::unique_ptr<Sandbox> sandbox_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<egress::Proxy> proxy_ ABSL_GUARDED_BY(mutex_);
  Slots::Lease memory_ ABSL_GUARDED_BY(mutex_);
  std::map<ProcessId, std::shared_ptr<Process>> processes_ ABSL_GUARDED_BY(mutex_);
  std::map<uint32_t, Request*> requests_ ABSL_GUARDED_BY(mutex_);
  // For its thread to set, once that has let go of the lock.
  std::vector<Latch> news_ ABSL_GUARDED_BY(mutex_);
  // Output that no remembered process accounts for.
  int64_t stray_bytes_ ABSL_GUARDED_BY(mutex_) = 0;

  Usage usage_ ABSL_GUARDED_BY(mutex_);
  absl::Duration measured_at_ ABSL_GUARDED_BY(mutex_);
  // When the meter is next to be read, unless it rings first.
  absl::Duration measure_at_ ABSL_GUARDED_BY(mutex_);
  // The limit that the sandbox last met, and when.
  job::v1::Limit met_ ABSL_GUARDED_BY(mutex_) = job::v1::LIMIT_UNSPECIFIED;
  absl::Duration met_at_ ABSL_GUARDED_BY(mutex_);

  // When the init was last known to be at a slow request, and so could kill nothing.
  absl::Duration busy_at_ ABSL_GUARDED_BY(mutex_);
  bool suspended_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Duration expires_at_ ABSL_GUARDED_BY(mutex_) = absl::InfiniteDuration();
  std::optional<Ending> ending_ ABSL_GUARDED_BY(mutex_);
  absl::Status fault_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::executor
