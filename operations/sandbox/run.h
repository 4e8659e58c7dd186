#pragma once

#include "operations/operation.h"

namespace tollbox::operations {

inline constexpr const char* kSandboxRun = "sandbox.run";

// Node, Python or a command, always in gVisor and never with a network, at limits that the caller
// chooses and that decide the price.
Operation SandboxRun();

}  // namespace tollbox::operations
