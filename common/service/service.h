#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "common/config/config.h"
#include "common/rpc/server/server.h"
#include "common/telemetry/metrics.h"

namespace tollbox::service {

// The exit code for a fault in the configuration, which a restart will not cure.
inline constexpr int kBadConfigExitCode = 78;

// The default `drain_timeout`. It outlasts any call that the default limits allow.
inline constexpr absl::Duration kDrainTimeout = absl::Minutes(10);

// What every service's main function is given.
struct Runtime {
  // Starts `server` on `listen`, serves metrics, and returns after SIGTERM or SIGINT, once open
  // calls have drained. Meanwhile `check_health`, which may block, drives the health check, and
  // certificates follow their files.
  //
  // What the caller does afterwards needs no time limit: the process ends by itself a few seconds
  // after `drain_timeout`, or after a second signal.
  absl::Status Serve(rpc::Server& server, const std::function<absl::Status()>& check_health);

  // The whole configuration, and this service's section of it. Read it, then call config.Finish().
  config::Section root;
  config::Section config;
  telemetry::Registry& metrics;
  // The section's keys of the same names.
  std::string listen;
  std::string metrics_listen;
  std::string health_listen;
  bool allow_plaintext = false;
  absl::Duration drain_delay;
  absl::Duration drain_timeout;
  // After `drain_delay`, it goes on taking calls while `is_needed`, for up to `linger_timeout`.
  std::function<bool()> is_needed;
  absl::Duration linger_timeout;
  // Null without mutual TLS.
  std::shared_ptr<tls::Identity> identity;
  // The certificate that strangers see, if the service has one. Serve only keeps it fresh.
  std::shared_ptr<tls::Identity> public_identity;
  // How Serve listens. Unless it is changed: as `identity`, and for the gateway alone.
  rpc::Server::Options options;
  // The first stops at the signal. The second follows as new calls are refused.
  std::stop_source draining;
  std::stop_source closing;
  // Called if calls outlast `drain_timeout`, unless a second signal has hurried the stop.
  std::function<void()> before_forced_exit = [] {};
  // False if `check_health` is about other services, so that their outage does not make an
  // orchestrator withdraw every replica of this one.
  bool probes_follow_health = true;
  // Answers on `health_listen`, also after Serve has returned.
  rpc::Server probes{metrics};
};

// Reads `--config FILE` (repeatable), sets up logs and signals, and calls `run` with the section
// called `name`. No thread exists yet when `run` is called. InvalidArgument and FailedPrecondition
// become kBadConfigExitCode. A service with a database gives `migrate`, which `--migrate` calls in
// place of `run`.
int Main(std::string_view name, int argc, char** argv,
         const std::function<absl::Status(Runtime&)>& run,
         const std::function<absl::Status(const config::Section&)>& migrate = {});

}  // namespace tollbox::service
