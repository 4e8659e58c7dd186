#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>

#include "executor-svc/engine/guest.h"
#include "executor-svc/runtimes/program.h"

namespace tollbox::executor {

// All that is fixed when a sandbox starts. Any job of the same shape can use it.
struct Shape {
  static Shape For(const job::v1::Job& job, Launcher& launcher, const Image& image, bool network);
  bool operator==(const Shape&) const = default;
  // The most that such a sandbox can take from the machine, its files included.
  int64_t MemoryBytes() const { return options.memory_bytes + launcher->own_memory_bytes(); }

  Launcher* launcher = nullptr;
  SandboxOptions options;
  // The runtime that starts with it, if any.
  job::v1::Runtime runtime = job::v1::RUNTIME_UNSPECIFIED;
};

// A sandbox that has seen nothing of any job.
struct Booted {
  // Blocks. InvalidArgument, in words for the caller: the runtime does not fit in the memory.
  // Any other error is our fault. Only a shape with network needs `proxies`. `scope` is the
  // Guest's.
  static absl::StatusOr<Booted> Start(const Shape& shape, const egress::ProxyContext* proxies,
                                      Scope& scope);

  // Leaves the command's runtime loaded and waiting for InputFor(command). Only the runtime, the
  // environment and the working directory are read here.
  Task<absl::Status> StartRuntime(const job::v1::Command& command);

  // Starts a shell that does nothing. gVisor then has the shell's files open and its address
  // spaces made, which would otherwise hold up a session's first command.
  Task<absl::Status> Rehearse() const;

  SandboxOptions options;
  std::shared_ptr<Guest> guest;
  std::optional<Guest::ProcessId> runtime;
};

}  // namespace tollbox::executor
