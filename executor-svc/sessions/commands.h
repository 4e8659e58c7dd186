#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "executor-svc/engine/guest.h"
#include "executor-svc/runtimes/program.h"
#include "libs/crypto/crypto.h"

namespace tollbox::executor {

// A session's commands, by their ids: those that run, and the latest that have ended. An
// interpreter is one of them, in the background. Errors are those of sandbox.proto. The Session
// that owns it does all the locking.
class Commands {
 public:
  struct Command {
    std::string id;
    std::string title;
    Guest::ProcessId process = 0;
    bool background = false;
    // Only its limits, its paths, and what kind of command it is.
    job::v1::Job job;
    // For an interactive one. The record gets its digest at the end.
    std::optional<sandbox::v1::InputRecord> input;
    std::unique_ptr<crypto::Sha256Stream> typed;
    // For an interpreter: where it listens. Each has its own, since the last may still be dying.
    std::string socket;
    std::optional<int> exit_code;
    absl::Duration ended_at = absl::ZeroDuration();
    // Its job's gateway has read its end.
    bool collected = false;
  };

  Commands(Guest& guest, const SandboxOptions& options) : guest_(guest), options_(options) {}

  // Null if it is unknown or forgotten. It lasts until the next change.
  Command* Find(const std::string& id);
  Command* Find(Guest::ProcessId process);
  bool HasForeground() const;
  sandbox::v1::ListCommandsResponse List() const;

  // Whether the job's command could start, beside others that have not yet. Each of `reserved` is
  // what InterpreterOf gives for one of those.
  absl::Status CheckRoom(const job::v1::Command& command, const std::vector<std::string>& reserved);
  // Gives the processes that it started. A cell may need its interpreter started too.
  absl::StatusOr<std::vector<Guest::ProcessId>> Start(
      const sandbox::v1::StartCommandRequest& request);
  absl::Status Control(const sandbox::v1::ControlCommandRequest& request);
  // Ends a command and all that it started, which for a cell is its interpreter.
  void Terminate(const Command& command);
  void Kill(const Command& command, std::string_view notice = "");

  // Records its end, once, and then says so.
  bool End(Command& command, const job::v1::Outcome& outcome);
  // Of the commands of that kind that hold no place.
  void ForgetOldest(bool background);

 private:
  // It runs, or its gateway is about to collect its outcome. Such a command is never forgotten,
  // which would refund it, and so it counts against the limit on commands at once.
  bool HoldsPlace(const Command& command) const;
  // Null unless the command is a cell whose interpreter runs.
  Command* FindInterpreter(const job::v1::Command& command);
  absl::StatusOr<const Command*> StartInterpreter(const job::v1::Job& cell);
  absl::Status Type(Command& command, const sandbox::v1::Input& input);

  Guest& guest_;
  const SandboxOptions options_;
  const Stopwatch clock_;
  // The newest is first, and one that has ended counts from then.
  std::list<Command> commands_;
};

// What a call gives for a command that Find does not.
absl::Status NoSuchCommand();

}  // namespace tollbox::executor
