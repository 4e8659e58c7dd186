#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>

#include "executor-svc/launchers/launcher.h"
#include "tollbox/job/v1/job.pb.h"

// How a command becomes a process. The calls that take a sandbox block, and fail by our fault.
namespace tollbox::executor {

// The threads that a runtime makes for itself. They come on top of the job's limit on processes.
int ThreadsOf(job::v1::Runtime runtime);

// Starts the command's program, and gives the id that the init knows it by.
absl::StatusOr<uint32_t> StartProgram(Sandbox& sandbox, const job::v1::Command& command,
                                      int processes);

// The same for a command with a runtime, which it leaves loaded and waiting for InputFor(command).
// Only the runtime, the environment and the working directory are read here.
absl::StatusOr<uint32_t> StartRuntime(Sandbox& sandbox, const job::v1::Command& command,
                                      int processes);

// All that the program is to read from standard input.
std::string InputFor(const job::v1::Command& command);

}  // namespace tollbox::executor
