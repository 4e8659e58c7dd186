#pragma once

#include <absl/status/statusor.h>

#include <filesystem>

#include "common/config/config.h"
#include "executor-svc/executor.h"
#include "executor-svc/images/images.h"
#include "executor-svc/launchers/bubblewrap/bubblewrap_launcher.h"

namespace tollbox::executor {

// The executor's configuration, as docs/configuration.md describes the keys.
struct Settings {
  // Faults are noted in `config`, the executor's section of `root`. `prefix` holds libexec and
  // share. `available_bytes` is the memory of the machine or the container.
  static Settings Read(const config::Section& root, const config::Section& config,
                       const std::filesystem::path& prefix, int64_t available_bytes);

  // The cap on all sandboxes together: jobs, sessions, the pool and the executor's own.
  int64_t memory_bytes = 0;
  Capacity capacity;
  bool require_cgroups = true;
  uid_t sandbox_uid = kDefaultSandboxUid;
  // Whether every command runs under gVisor, and not just those that require it.
  bool always_gvisor = true;
  // Whether the Python route forks from a zygote where it does not run under gVisor.
  bool zygote = true;
  std::filesystem::path runsc;
  // Whether gVisor may use KVM, where the host has it.
  bool kvm = true;
  // Where larger sessions are to have their disks. Empty if nowhere.
  std::filesystem::path disk_folder;
  // How long a stopping executor serves its sessions before it hands them over.
  absl::Duration drain_sessions;
  Outbound outbound;
  ImageOptions images;
};

}  // namespace tollbox::executor
