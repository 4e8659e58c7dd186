#pragma once

#include <absl/time/time.h>

#include <memory>

#include "executor-svc/launchers/bubblewrap/bubblewrap_launcher.h"

namespace tollbox::executor {

// When a zygote is replaced, and with it the addresses and the hash seed that its children share.
struct ZygoteLifetime {
  int sandboxes = 2000;
  absl::Duration age = absl::Minutes(5);
};

// Forks each sandbox from a Python that has the Python route's modules loaded. The walls are those
// of the namespaces launcher, and any other command runs in them as it would there. A zygote lives
// only while one of its sandboxes does, or someone holds it as their origin.
std::unique_ptr<Launcher> NewZygoteLauncher(const LauncherOptions& options,
                                            ZygoteLifetime lifetime = {});

}  // namespace tollbox::executor
