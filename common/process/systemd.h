#pragma once

#include <filesystem>

namespace tollbox::process {

// Whether systemd manages this v2 cgroup, so that nobody else may write to it: it lies in a slice,
// or in a unit that was not delegated. A unit whose group is not root's counts as delegated.
bool SystemdOwns(const std::filesystem::path& group);

}  // namespace tollbox::process
