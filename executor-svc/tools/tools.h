#pragma once

#include <absl/status/statusor.h>

#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor::tools {

// Runs the built-in tool that the job's operation names. Tools take bounded time and never block,
// so they need no sandbox and no slot.
// InvalidArgument, in words for the caller: no such tool, or arguments that it cannot take.
absl::StatusOr<job::v1::Outcome> Run(const job::v1::Job& job);

}  // namespace tollbox::executor::tools
