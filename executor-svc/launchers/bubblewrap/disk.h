#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <filesystem>
#include <string>

#include "common/files/unique_fd.h"

namespace tollbox::executor {

// Makes a file system that holds `bytes` of files, in a file that has all its room set aside in
// `folder`. It has an empty folder of `owner`'s for each of guest::kFileFolders. Gives a mount that
// is attached nowhere. Neither the file, its loop device nor the mount has a name, so all three go
// with the last namespace that has the mount, even if the executor is killed.
//
// It needs root, loop devices and mkfs.ext4, and blocks. ResourceExhausted: `folder` has no room.
absl::StatusOr<UniqueFd> MakeDisk(const std::filesystem::path& folder, int64_t bytes, uid_t owner);

// Makes `folder` if need be, and a small disk in it as a test. Gives the path for MakeDisk, or why
// there can be no disks.
absl::StatusOr<std::filesystem::path> PrepareDiskFolder(const std::filesystem::path& folder,
                                                        uid_t owner);

// The name that one of guest::kFileFolders has on a disk.
std::string FolderOnDisk(const char* folder);

}  // namespace tollbox::executor
