#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace tollbox::executor {

// The BPF program that confines a job's system calls to an allow-list. Any other call fails with
// ENOSYS, as on an old kernel, and a call in another architecture's convention kills the process.
absl::StatusOr<std::string> CompileSeccompFilter();

}  // namespace tollbox::executor
