#pragma once

#include <string>
#include <vector>

#include "common/files/unique_fd.h"
#include "executor-svc/launchers/launcher.h"

// What every launcher does with a sandbox's first process. `init` is its pidfd.
namespace tollbox::executor {

std::vector<std::string> InitArguments(const SandboxSpec& spec);

// Never waits. The kernel goes on to kill the rest of its pid namespace.
void KillInit(const UniqueFd& init);
// Kills it, and returns whether it ended in time. An init ends only when its namespace is empty.
bool EndInit(const UniqueFd& init);

}  // namespace tollbox::executor
