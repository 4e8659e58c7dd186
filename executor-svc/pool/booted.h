#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>

#include "executor-svc/capacity/slots.h"
#include "executor-svc/egress/proxy.h"
#include "executor-svc/launchers/launcher.h"
#include "executor-svc/runtimes/program.h"

namespace tollbox::executor {

// All that is fixed when a sandbox starts. Any job of the same shape can use it.
struct Shape {
  static Shape For(const job::v1::Job& job, Launcher& launcher, const Image& image, bool network);
  bool operator==(const Shape&) const = default;
  // The most that such a sandbox can take from the machine, its files included.
  int64_t MemoryBytes() const { return allowance.memory_bytes + launcher->own_memory_bytes(); }

  Launcher* launcher = nullptr;
  const Image* image = nullptr;
  Allowance allowance;
  // The runtime that starts with it, if any.
  job::v1::Runtime runtime = job::v1::RUNTIME_UNSPECIFIED;
};

// A sandbox that has seen nothing of any job. Its destructor blocks.
struct Booted {
  // Blocks. InvalidArgument, in words for the caller: the runtime does not fit in the memory.
  // Any other error is our fault. Only a shape with network needs `gate`.
  static absl::StatusOr<Booted> Start(const Shape& shape, const egress::Gate* gate);

  // First, so that it is given back last. Null while it waits in the pool.
  Slots::Lease memory;
  // Null with no network.
  std::unique_ptr<egress::Proxy> proxy;
  std::unique_ptr<Sandbox> sandbox;
  // The id of the shape's runtime, which waits for its input.
  std::optional<uint32_t> runtime;
};

}  // namespace tollbox::executor
