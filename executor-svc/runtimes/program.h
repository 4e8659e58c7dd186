#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>

#include "executor-svc/launchers/launcher.h"
#include "tollbox/job/v1/job.pb.h"

// How a command becomes a process. The calls that take a sandbox block, and fail by our fault.
namespace tollbox::executor {

// What of a job must be known before its sandbox and its runtime can start.
struct Allowance {
  static Allowance For(const job::v1::Job& job, bool network);
  bool operator==(const Allowance&) const = default;

  int64_t memory_bytes = 0;
  // The limit on processes, and the threads that the runtime makes for itself.
  int tasks = 0;
  int64_t disk_bytes = 0;
  bool network = false;
  // As Resources has it.
  bool yields = false;
  // As SandboxSpec has it.
  bool snapshots = false;
};

// What the init is told, to start the command's program.
absl::StatusOr<guest::Start> StartFor(const job::v1::Command& command, const Allowance& allowance);

// Starts the command's program, and gives the id that the init knows it by.
absl::StatusOr<uint32_t> StartProgram(Sandbox& sandbox, const job::v1::Command& command,
                                      const Allowance& allowance);

// The same for a command with a runtime, which it leaves loaded and waiting for InputFor(command).
// Only the runtime, the environment and the working directory are read here.
absl::StatusOr<uint32_t> StartRuntime(Sandbox& sandbox, const job::v1::Command& command,
                                      const Allowance& allowance);

// Whether a sandbox that has no job yet still lives, and its runtime too.
bool IsWaiting(Sandbox& sandbox);

// All that the program is to read from standard input.
std::string InputFor(const job::v1::Command& command);

}  // namespace tollbox::executor
