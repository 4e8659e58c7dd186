#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>

#include "common/process/child.h"

// Under cgroups v2, an executor can limit its sandboxes only within a group that systemd, or a
// container's runtime, has delegated. This gets one for the executors that a process starts.
namespace tollbox::local {

// Uses the group that this process is in, if that was delegated to it alone. From a shell, it asks
// systemd for a scope of its own. Where neither works it changes nothing, and the executor says so.
// Keep the result for as long as the group is in use. REQUIRES: the process has no child yet.
[[nodiscard]] std::optional<process::Child> TakeDelegatedCgroup();

// A group can hold processes or give controllers to its children, but not both. So a process that
// has a delegated group to itself moves into a child called `main`, and the executor can then make
// its groups beside that. Says whether it moved.
bool StepAsideInCgroup(pid_t self, const std::filesystem::path& group);

// True of the scope of a login or a terminal. To leave a service would be to outlive its stop, and
// to leave a scope that has a memory limit would be to escape that.
bool MayLeaveCgroup(const std::filesystem::path& group);

}  // namespace tollbox::local
