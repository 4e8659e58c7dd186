#pragma once

#include <string_view>
#include <vector>

#include "executor-svc/guest/init/command.h"

namespace tollbox::executor::guest {

// The work of PID 1 in every sandbox. It runs commands and moves files for the executor, and gives
// an exit code when the executor hangs up. Its exit ends every other process in the sandbox.
int RunInit(const std::vector<std::string_view>& arguments, const Preloaded* preloaded = nullptr);

}  // namespace tollbox::executor::guest
