#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace tollbox::files {

// Errors name the path. NotFound: there is no such file.
absl::StatusOr<std::string> Read(const std::filesystem::path& path);

// Replaces the file in one step and syncs it, so a reader or a crash sees all of it or none.
absl::Status WriteAtomically(const std::filesystem::path& path, std::string_view content,
                             mode_t mode = 0600);

// The folder that holds the running program.
std::filesystem::path ProgramFolder();

}  // namespace tollbox::files
