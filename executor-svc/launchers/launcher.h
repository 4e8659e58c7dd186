#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "executor-svc/images/image.h"
#include "executor-svc/launchers/channel.h"
#include "executor-svc/launchers/meter.h"

namespace tollbox::executor {

// The launchers' names.
inline constexpr std::string_view kNamespaces = "namespaces", kGvisor = "gvisor",
                                  kZygote = "zygote";

struct SandboxSpec {
  const Image& image;
  // For the job alone. A launcher adds the tasks that it and the init need.
  Resources resources;
  // The size of each of guest::kScratchFolders.
  int64_t disk_bytes = 0;
  // For a sandbox with network: the init's guest::kProxyDescriptor, and the ports that it forwards.
  std::optional<int> proxy_socket;
  std::vector<uint16_t> forwarded_ports;
  // Whether the image's snapshots are to appear at /run. Only gVisor is asked for that.
  bool snapshots = false;
  // Whether guest::kFileFolders share a disk of `disk_bytes`, and take no memory. Only a launcher
  // that has disks is asked for that.
  bool on_disk = false;
};

// A single-use sandbox whose init is ready. It may move between threads. The destructor blocks
// until its processes, mounts and cgroups are gone. It also ends if the executor is killed.
class Sandbox : public Meter {
 public:
  virtual Channel& init() = 0;
  // Has the kernel kill all its processes, and does not wait for them to end.
  virtual void Kill() = 0;
  // Does the destructor's work now, and returns whether all of it is known to be gone. Only the
  // destructor may follow.
  virtual bool Destroy() = 0;
  // What it was forked from, if anything. While that is held, others like it start quickly. Letting
  // go of it may block.
  virtual std::shared_ptr<const void> origin() const { return nullptr; }
};

// One way to isolate a job. Safe to call from any thread. It must outlive its sandboxes.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // As receipts give it.
  virtual std::string_view name() const = 0;
  // What a sandbox may use on top of its job's limit.
  virtual int64_t own_memory_bytes() const { return 0; }
  virtual bool has_disks() const { return false; }
  // Blocks. A failure is never the caller's fault, and names the cure where one is known.
  // ResourceExhausted: there is no room for its disk.
  virtual absl::StatusOr<std::unique_ptr<Sandbox>> Launch(const SandboxSpec& spec) = 0;
};

}  // namespace tollbox::executor
