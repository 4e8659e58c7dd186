#pragma once

#include <string>
#include <vector>

#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

// Each is "NAME=value": our defaults, overridden by the command's own.
std::vector<std::string> EnvironmentFor(const job::v1::Command& command, bool network);

}  // namespace tollbox::executor
