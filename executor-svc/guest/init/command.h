#pragma once

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/init/workspace.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {

// A program that is already in the init's memory, because a zygote forked the init from it.
struct Preloaded {
  // Only a command with these very arguments and variables is that program.
  Start start;
  // Takes the place of exec, and does not return.
  void (*resume)();
};

// What sets one init apart from another.
struct Platform {
  // No cgroup sees the tasks in gVisor, it has no OOM killer, and an address space is costly there.
  bool gvisor = false;
  const Preloaded* preloaded = nullptr;
};

// A process that the executor asked for, or a connection to a port, and its streams.
class Command {
 public:
  // Sends kStarted. A program that cannot be executed still starts, and fails as in a shell.
  static Result<Command> Launch(uint32_t id, const Start& start, const Platform& platform);

  // Adds the streams that are worth waiting for.
  void Watch(std::vector<pollfd>& descriptors) const;
  // Moves what can be moved without waiting for the command.
  void Pump();

  // Empty input closes the stream.
  void AddInput(std::string_view bytes, const Platform& platform);
  void AllowOutputUpTo(uint64_t offset);
  void Signal(int signal) const;
  void Resize(TerminalSize size, const Platform& platform) const;
  // As kTerminate says. Its end is announced only when all of its processes are gone.
  void Terminate();
  void Kill();
  // Kills whatever has outlived its grace, or an earlier Kill.
  void EnforceStop();
  // Kills a kept command for having too many tasks.
  void Cull();
  // Kills every process if the sandbox has reached the command's limit on tasks.
  void EnforceTaskLimit(uint32_t tasks);
  // For when `pid` has been reaped.
  void OnExit(int wait_status);

  uint32_t id() const { return id_; }
  // Its first process, or its keeper. Zero once that has exited.
  pid_t pid() const { return pid_; }
  // It is kept, and some of its processes live.
  bool has_family() const { return kept_ && pid_ != 0; }
  bool dying() const { return has_family() && killed_; }
  // EnforceStop is to be called again, until they are gone.
  bool stopping() const { return dying() || (kill_at_ && (has_family() || !announced_)); }
  // It has its sandbox to itself, and has had input, so it is not a runtime that waits in a pool.
  bool at_work() const { return !kept_ && !paced() && pid_ != 0 && has_had_input_; }
  bool paced() const { return credit_ && !kept_; }
  uint32_t max_tasks() const { return max_tasks_; }
  // Its children may go on writing after it has exited.
  bool finished() const { return pid_ == 0 && !stopping() && !stdout_.valid() && !stderr_.valid(); }

 private:
  static Result<Command> Connect(uint32_t id, uint16_t port);

  bool has_credit() const { return !credit_ || output_bytes_ < *credit_; }
  // It was stopped, and some of its processes have yet to go.
  bool IsLingering() const;
  // It has exited with more in its pipes, which it may have enlarged, than its follower has room
  // for.
  bool AwaitsReader();
  void WriteInput();
  void ReadReport();
  // Sends the last output and kExited, once.
  void Announce(int wait_status);
  // Returns how many bytes it sent.
  size_t Forward(UniqueFd& stream, Type type);
  void Drain(UniqueFd& stream, Type type);

  uint32_t id_ = 0;
  pid_t pid_ = 0;
  UniqueFd stdin_, stdout_, stderr_, results_;
  bool has_terminal_ = false;
  bool is_connection_ = false;
  // For a paced or a followed one: how much it has sent, and may send. It can go a chunk or two
  // beyond.
  uint64_t output_bytes_ = 0;
  std::optional<uint64_t> credit_;
  // What it had written when it exited.
  std::optional<uint64_t> final_output_bytes_;
  std::string input_;
  bool input_ended_ = false;
  bool has_had_input_ = false;
  uint32_t max_tasks_ = 0;
  bool out_of_tasks_ = false;
  bool kept_ = false;
  // Where the keeper says how the first process ended.
  UniqueFd report_;
  std::optional<int> wait_status_;
  // When its grace ends.
  std::optional<std::chrono::steady_clock::time_point> kill_at_;
  bool killed_ = false;
  bool announced_ = false;
};

}  // namespace tollbox::executor::guest
