#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>

#include "executor-svc/guest/protocol.h"
#include "executor-svc/images/image.h"
#include "tollbox/job/v1/job.pb.h"

// How a command becomes a process: its arguments, its environment and its input.
namespace tollbox::executor {

// What of a job must be known before its sandbox and its runtime can start.
struct SandboxOptions {
  static SandboxOptions For(const job::v1::Job& job, bool network);
  bool operator==(const SandboxOptions&) const = default;

  int64_t memory_bytes = 0;
  // The limit on processes, and the threads that the runtime makes for itself.
  int tasks = 0;
  int64_t disk_bytes = 0;
  bool network = false;
  // As Resources has it.
  bool yields = false;
  // As SandboxSpec has them.
  bool snapshots = false;
  bool on_disk = false;
  // No process can start until this is set.
  const Image* image = nullptr;
};

// What the init is told, to start the command's program.
absl::StatusOr<guest::Start> StartFor(const job::v1::Command& command,
                                      const SandboxOptions& options);

guest::TerminalSize SizeOf(const job::v1::TerminalSize& size);

// The id of the command that a cell's interpreter is, such as "python-default". Empty for all
// but a cell.
std::string InterpreterOf(const job::v1::Command& command);
// What the init is told, to start that interpreter, and to hand it the cell. They meet at `socket`.
absl::StatusOr<guest::Start> StartInterpreterFor(const job::v1::Job& cell,
                                                 const std::string& socket,
                                                 const SandboxOptions& options);
absl::StatusOr<guest::Start> StartCellFor(const job::v1::Command& cell, const std::string& socket,
                                          const SandboxOptions& options);

// All that the program is to read from standard input.
std::string InputFor(const job::v1::Command& command);

}  // namespace tollbox::executor
