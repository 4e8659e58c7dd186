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

// What protocol.h says of each. They touch only regular files and folders in kFileFolders, whatever
// a job has made there. ELOOP: a link leads out of those. ENODEV: it is a pipe or a socket.
//
// At offset zero, Put makes the file and its folders, or empties it. If Replace or Append fails,
// the path holds what it held.
Result<void> Put(const FileRequest& request);
Result<std::string> Get(const FileRequest& request);
Result<Listing> List(const FileRequest& request);
Result<Listing> Stat(const FileRequest& request);
Result<void> MakeFolder(const FileRequest& request);
Result<void> Move(const FileRequest& request);
Result<off_t> Replace(const FileRequest& request);
Result<off_t> Append(const FileRequest& request);
Result<void> Remove(const FileRequest& request);

// Any folder of the sandbox that a command may start in.
Result<UniqueFd> OpenFolder(const std::string& path);

bool IsDiskFull();

}  // namespace tollbox::executor::guest
