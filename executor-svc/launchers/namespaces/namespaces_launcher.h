#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <filesystem>
#include <memory>

#include "executor-svc/launchers/cgroups/tree.h"
#include "executor-svc/launchers/launcher.h"

namespace tollbox::executor {

// No distribution gives this id to an account, whereas `nobody` may be running other things.
inline constexpr uid_t kDefaultSandboxUid = 65533;

struct NamespacesOptions {
  // Holds bwrap and tollbox-init.
  std::filesystem::path libexec;
  // Must outlive the launcher. With none, memory is watched but has no true ceiling.
  cgroups::Tree* cgroups = nullptr;
  // The user and group that sandboxes have on the host, if the executor is root.
  uid_t uid = kDefaultSandboxUid;
};

// Bubblewrap, a seccomp filter and cgroups. Fast, and shares the host's kernel.
// FailedPrecondition: a program is missing.
absl::StatusOr<std::unique_ptr<Launcher>> NewNamespacesLauncher(const NamespacesOptions& options);

}  // namespace tollbox::executor
