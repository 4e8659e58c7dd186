#pragma once

#include <filesystem>
#include <memory>

#include "executor-svc/launchers/bubblewrap/bubblewrap_launcher.h"
#include "executor-svc/launchers/gvisor/platform.h"

namespace tollbox::executor {

// What gVisor needs for itself, in each sandbox.
inline constexpr int64_t kGvisorMemoryBytes = 48 << 20;

// Runs the init on gVisor's kernel, so that a job makes no system call to the host's. gVisor itself
// sees only the image, has no network, and keeps its state in memory, so nothing can be left.
// `runsc` is looked for at each launch.
std::unique_ptr<Launcher> NewGvisorLauncher(const LauncherOptions& options,
                                            std::filesystem::path runsc,
                                            GvisorPlatform platform = GvisorPlatform::kSystrap);

}  // namespace tollbox::executor
