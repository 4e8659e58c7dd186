#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <csignal>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/files/unique_fd.h"
#include "common/process/child.h"
#include "local/supervisor/log_file.h"

namespace tollbox::local {

// Tells the operator something, in a sentence.
using Say = std::function<void(std::string_view)>;

// Something to keep running.
struct Program {
  std::string name;
  // Programs that must be ready before this one starts.
  std::vector<std::string> needs;
  // Called before each start. An error stops the supervisor.
  std::function<absl::StatusOr<process::Command>()> prepare;
  // Called after each start until it is OK, ever more rarely and with ever more time to answer.
  std::function<absl::Status(absl::Duration timeout)> probe = [](absl::Duration) {
    return absl::OkStatus();
  };
  std::function<void(process::Exit)> on_exit = [](process::Exit) {};
  int stop_signal = SIGTERM;
  // How long it may go on with its work after that, unless it gets `hurry_signal` too.
  absl::Duration drain_time;
  // Zero sends none. It differs from `stop_signal`, or the kernel might deliver the two as one.
  int hurry_signal = 0;
  // It gets both signals at once.
  bool always_hurried = false;
  // What it gets if the supervisor itself is killed.
  int orphan_signal = SIGKILL;
};

// Starts programs, restarts those that die, and stops them in the reverse order of Add. It works
// only inside its methods, and all of them belong to the thread that made it.
class Supervisor {
 public:
  struct Options {
    // Each program's output goes to NAME.log here.
    std::filesystem::path logs;
    Say say;
    // The wait before a restart doubles from this, up to two seconds.
    absl::Duration first_backoff = absl::Milliseconds(100);
    // How long a program may take to stop, beyond its `drain_time`, before it is killed.
    absl::Duration grace = absl::Seconds(30);
    // A program that lived this long is not in a loop of crashes.
    absl::Duration steady_time = absl::Seconds(5);
    // How often Start says what it is waiting for.
    absl::Duration notice_interval = absl::Seconds(30);
    // A log is rotated at this size.
    off_t max_log_bytes = 32 << 20;
  };

  // Takes over SIGINT, SIGTERM and SIGHUP for as long as it lives.
  // REQUIRES: no other thread exists yet.
  explicit Supervisor(Options options);
  Supervisor(const Supervisor&) = delete;
  // Stops every program. A second SIGINT or SIGTERM, now or earlier, hurries them.
  ~Supervisor();

  void Add(Program program);

  // Returns once every program is ready, however long that takes. Gives up on one that keeps dying
  // at once, and has RunUntil's errors.
  absl::Status Start();
  // Supervises until `done`, which is asked several times a second.
  //   Cancelled           a signal asked us to stop
  //   FailedPrecondition  a program exited with 78, for a bad configuration; holds its message
  absl::Status RunUntil(absl::FunctionRef<bool()> done);
  // Kills a program at once, if it runs. It starts again when what it needs is ready.
  void Restart(std::string_view name);

  // Each program's latest process, by name.
  const std::map<std::string, pid_t>& pids() const { return pids_; }
  // Passes on the warnings that programs have logged.
  void RelayWarnings() const;

 private:
  struct Slot {
    Program program;
    std::optional<process::Child> child;
    std::optional<LogFile> log;
    absl::Status readiness = absl::UnavailableError("it has not started");
    absl::Time started;
    absl::Time next_start;
    absl::Time next_probe;
    absl::Time next_rotation;
    int quick_deaths = 0;
  };

  absl::Status Tend(Slot& slot);
  static void Probe(Slot& slot);
  void RotateLog(Slot& slot) const;
  absl::Status Launch(Slot& slot);
  absl::Status HandleDeath(Slot& slot, process::Exit exit);
  static void Retire(Slot& slot, process::Exit exit);
  void Stop(Slot& slot);
  bool CanStart(const Slot& slot) const;
  const Slot* FirstUnready() const;
  // Ends sooner if a program does.
  bool WaitForStopSignal();
  bool TakeStopSignal();
  std::string LogPath(const Slot& slot) const;

  Options options_;
  sigset_t old_mask_;
  UniqueFd signals_;
  std::deque<Slot> slots_;
  std::map<std::string, pid_t> pids_;
  bool started_ = false;
  bool stopping_ = false;
  bool hurried_ = false;
};

}  // namespace tollbox::local
