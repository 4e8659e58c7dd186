#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <string_view>

#include "common/files/unique_fd.h"

namespace tollbox::executor::guest {

// Gives the caller's new user namespace one user and one group, by a line of user_namespaces(7).
// REQUIRES: the namespace above refuses setgroups, as bubblewrap's does.
inline bool MapUser(std::string_view line) {
  const auto write_to = [&](const char* path) {
    const UniqueFd file(open(path, O_WRONLY | O_CLOEXEC));
    return file.valid() && write(file.get(), line.data(), line.size()) == std::ssize(line);
  };
  return write_to("/proc/self/uid_map") && write_to("/proc/self/gid_map");
}

}  // namespace tollbox::executor::guest
