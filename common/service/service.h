#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>
#include <string_view>

#include "common/config/config.h"
#include "common/rpc/server.h"
#include "common/telemetry/metrics.h"

namespace tollbox::service {

// The exit code for a fault in the configuration, which a restart will not cure.
inline constexpr int kBadConfigExitCode = 78;

// What every service's main function is given.
struct Runtime {
  // Starts `server` on `listen`, serves metrics, and returns after SIGTERM or SIGINT, once open
  // calls have drained. Meanwhile `check_health`, which may block, drives the health check.
  absl::Status Serve(rpc::Server& server, const std::function<absl::Status()>& check_health = {},
                     size_t max_request_bytes = rpc::Server::kMaxMessageBytes);

  // The whole configuration, and this service's section of it. Read it, then call config.Finish().
  config::Section root;
  config::Section config;
  telemetry::Registry& metrics;
  // The section's `listen` and `metrics_listen`.
  std::string listen;
  std::string metrics_listen;
};

// Reads `--config FILE` (repeatable), sets up logs and signals, and calls `run` with the section
// called `name`. No thread exists yet when `run` is called. InvalidArgument and FailedPrecondition
// become kBadConfigExitCode.
int Main(std::string_view name, int argc, char** argv,
         const std::function<absl::Status(Runtime&)>& run);

}  // namespace tollbox::service
