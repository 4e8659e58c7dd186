#pragma once

#include <absl/status/statusor.h>

#include <stop_token>

#include "executor-svc/launchers/launcher.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

// Runs a valid command in a sandbox, holds it to its limits, and blocks until it ends. Once the
// command has started, even the death of the sandbox is an outcome. Time and memory here are
// bounded whatever the init says. Processes may remain, until the sandbox is destroyed.
// Cancelled: `cancelled` was stopped. Any other error is our fault.
// If `killed` is stopped, the command ends as by SIGKILL, and that is its outcome.
// `runtime` is what StartRuntime gave, if the command has a runtime.
absl::StatusOr<job::v1::Outcome> RunCommand(Sandbox& sandbox, std::optional<uint32_t> runtime,
                                            const job::v1::Job& job, bool network,
                                            const std::stop_token& cancelled,
                                            const std::stop_token& killed = {});

}  // namespace tollbox::executor
