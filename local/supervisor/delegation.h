#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string_view>

namespace tollbox::local {

// A v2 cgroup can hold processes or give controllers to its children, but not both. So a process
// that has a delegated group to itself, as under systemd's Delegate=yes, moves into a child called
// `main`, and the executor can then make its groups beside that. Says whether it moved.
// `membership` is /proc/self/cgroup. REQUIRES: the process has no child yet.
bool StepAsideInCgroup(pid_t self, std::string_view membership,
                       const std::filesystem::path& mount = "/sys/fs/cgroup");

}  // namespace tollbox::local
