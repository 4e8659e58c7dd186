#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "executor-svc/launchers/launcher.h"

namespace tollbox::executor::bubblewrap {

// It reads the seccomp filter from the first, and reports the init's process id on the second.
inline constexpr int kFilterDescriptor = 4;
inline constexpr int kInfoDescriptor = 5;

// The command line that builds a sandbox and runs `init` in it: all that a job can see is here.
std::vector<std::string> Arguments(const std::filesystem::path& bwrap,
                                   const std::filesystem::path& init, const SandboxSpec& spec);

// What an operator can do about an error that bubblewrap printed. Empty if we do not know.
std::string_view CureFor(std::string_view complaint);

}  // namespace tollbox::executor::bubblewrap
