#pragma once

#include <memory>

#include "executor-svc/launchers/bubblewrap/bubblewrap_launcher.h"

namespace tollbox::executor {

// Runs the init directly, under a seccomp filter. Fast, and shares the host's kernel.
std::unique_ptr<Launcher> NewNamespacesLauncher(const LauncherOptions& options);

}  // namespace tollbox::executor
