#pragma once

#include <absl/status/status.h>

#include <string_view>

#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

// Whether a command can start as written, as far as can be told without a sandbox.
// InvalidArgument, in words for the caller.
absl::Status ValidateCommand(const job::v1::Command& command, const job::v1::Limits& limits);
// Two parts of that.
absl::Status ValidateLimits(const job::v1::Limits& limits);
absl::Status ValidatePath(std::string_view path);

}  // namespace tollbox::executor
