#pragma once

#include <expected>
#include <string>
#include <string_view>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {

// A value or an errno.
template <typename T>
using Result = std::expected<T, int>;

// These two follow no link and touch only regular files, so they stay inside the workspace whatever
// a job has made there. ELOOP: a link is in the way. ENODEV: it is a pipe or a socket.
// At offset zero, Put makes the file and its folders, or empties it.
Result<void> Put(std::string_view path, off_t offset, std::string_view bytes);
Result<std::string> Get(std::string_view path, off_t offset, size_t length);
// The same for a file or a folder. An empty path is the workspace.
Result<Listing> List(std::string_view path);

// These take a file that is `staged` at the top of the workspace, and give the path's new size. If
// they fail, the path holds what it held.
Result<off_t> Replace(std::string_view path, const std::string& staged);
Result<off_t> Append(std::string_view path, const std::string& staged);
Result<void> Remove(const std::string& staged);

// Any folder of the sandbox that a command may start in.
Result<UniqueFd> OpenFolder(const std::string& path);

bool IsDiskFull();

}  // namespace tollbox::executor::guest
