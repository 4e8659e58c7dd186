#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files/unique_fd.h"
#include "common/process/privileges.h"

namespace tollbox::process {

// A program to start. It inherits no variable, descriptor, blocked or ignored signal but those
// here.
struct Command {
  // argv[0] is the program's path. No PATH is searched.
  std::vector<std::string> argv;
  // Each is "NAME=value".
  std::vector<std::string> environment;
  // Empty keeps ours.
  std::filesystem::path working_directory;
  // From the child's number to our descriptor. 0, 1 and 2 are /dev/null unless they are named.
  std::map<int, int> descriptors;
  // Keeps the terminal's signals, such as Ctrl-C, from reaching it.
  bool own_session = false;
  // Sent to the child when the THREAD that started it ends, even if our process goes on. So start
  // it from a thread that outlives it. Zero sends none.
  int parent_death_signal = 0;
  // Open, writable membership files of cgroups that the child joins before all else.
  std::vector<int> cgroups;
  // Applies only if we are root.
  std::optional<Unprivileged> unprivileged;
};

// Our own variables, for a child that should have them.
std::vector<std::string> CurrentEnvironment();

// How a process ended.
struct Exit {
  bool ok() const { return code == 0; }
  // "exit code 3" or "signal 9".
  std::string ToString() const;

  // As a shell reports it: 128 + N after signal N.
  int code = 0;
  // Zero if it exited by itself.
  int signal = 0;
};

// Owns a child process, and never confuses it with a later one that has the same id. The destructor
// kills and reaps it. Signal may be called from any thread; the rest from one at a time.
// REQUIRES: SIGCHLD is not ignored, and nothing else reaps our children.
class Child {
 public:
  // Returns once the program is running, or names the step that failed. Safe among threads.
  static absl::StatusOr<Child> Start(const Command& command);

  Child(Child&& other) noexcept = default;
  Child& operator=(Child other) noexcept;
  ~Child();

  pid_t pid() const { return pid_; }
  // Polls as readable once the child has ended.
  int fd() const { return pidfd_.get(); }

  // Does nothing once the child has ended.
  void Signal(int signal) const;
  // Gives nothing if it still runs after `timeout`, which may be zero. Repeats give the same Exit.
  std::optional<Exit> WaitFor(absl::Duration timeout);
  Exit Wait();

 private:
  Child(pid_t pid, UniqueFd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}

  pid_t pid_;
  UniqueFd pidfd_;
  std::optional<Exit> exit_;
};

}  // namespace tollbox::process
