#include "executor-svc/launchers/bubblewrap/disk.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <linux/mount.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "common/process/child.h"
#include "common/process/privileges.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor {
namespace {

constexpr const char* kMkfs = "/sbin/mkfs.ext4";
constexpr uint32_t kDiskBlockBytes = 4096;
// The database and the store may share the host's disk.
constexpr int64_t kHostSpareBytes = int64_t{1} << 30;
constexpr int64_t kTestDiskBytes = 8 << 20;
// Another program may take the free loop device first.
constexpr int kLoopTries = 16;

absl::Status Failed(std::string_view step) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", step));
}

absl::StatusOr<UniqueFd> SetAside(const std::filesystem::path& folder, int64_t bytes) {
  UniqueFd file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  struct statvfs host{};
  if (!file.valid() || fstatvfs(file.get(), &host) != 0)
    return Failed("make a file in " + folder.string());
  if (static_cast<int64_t>(host.f_bavail * host.f_frsize) < bytes + kHostSpareBytes) {
    return absl::ResourceExhaustedError("executor.disk_folder has no room for a session's disk");
  }
  if (fallocate(file.get(), 0, 0, bytes) != 0) return Failed("set a disk's room aside");
  return file;
}

// It lives no longer than its sandbox, so it needs no journal.
absl::Status Format(const UniqueFd& file) {
  ABSL_ASSIGN_OR_RETURN(
      process::Child mkfs,
      process::Child::Start(
          {.argv = {kMkfs, "-qF", "-m0", "-i8192", absl::StrCat("-b", kDiskBlockBytes),
                    "-O^has_journal,^resize_inode", "-Enodiscard,lazy_itable_init=1",
                    "/proc/self/fd/3"},
           .descriptors = {{3, file.get()}}}));
  const process::Exit exit = mkfs.Wait();
  return exit.ok() ? absl::OkStatus()
                   : absl::InternalError(absl::StrCat(kMkfs, " gave ", exit.ToString()));
}

struct Loop {
  std::string path;
  UniqueFd device;
};

// A container's /dev has only the devices that the host had when the container was made.
Loop OpenLoop(int number) {
  Loop loop = {.path = absl::StrCat("/dev/loop", number)};
  if (access(loop.path.c_str(), F_OK) != 0) {
    std::ifstream numbers(absl::StrCat("/sys/block/loop", number, "/dev"));
    unsigned kind = 0, unit = 0;
    char colon = 0;
    if (numbers >> kind >> colon >> unit)
      mknod(loop.path.c_str(), S_IFBLK | 0600, makedev(kind, unit));
  }
  loop.device = UniqueFd(open(loop.path.c_str(), O_RDWR | O_CLOEXEC));
  return loop;
}

absl::StatusOr<Loop> AttachLoop(const UniqueFd& file) {
  const UniqueFd control(open("/dev/loop-control", O_RDWR | O_CLOEXEC));
  // Without direct I/O, each page would be cached twice.
  const loop_config config = {.fd = static_cast<uint32_t>(file.get()),
                              .block_size = kDiskBlockBytes,
                              .info = {.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO}};
  for (int tries = 0; control.valid() && tries < kLoopTries; ++tries) {
    Loop loop = OpenLoop(ioctl(control.get(), LOOP_CTL_GET_FREE));
    if (loop.device.valid() && ioctl(loop.device.get(), LOOP_CONFIGURE, &config) == 0) return loop;
    if (errno != EBUSY) break;
  }
  return Failed("get a loop device");
}

absl::StatusOr<UniqueFd> MountDetached(const Loop& loop) {
  const UniqueFd setup(static_cast<int>(syscall(SYS_fsopen, "ext4", FSOPEN_CLOEXEC)));
  const auto configure = [&](int command, const char* key, const char* value) {
    return syscall(SYS_fsconfig, setup.get(), command, key, value, 0) == 0;
  };
  // Nothing on it outlives a crash, so a job's fsync need not reach the host's disk.
  if (!setup.valid() || !configure(FSCONFIG_SET_STRING, "source", loop.path.c_str()) ||
      !configure(FSCONFIG_SET_FLAG, "noinit_itable", nullptr) ||
      !configure(FSCONFIG_SET_FLAG, "nobarrier", nullptr) ||
      !configure(FSCONFIG_CMD_CREATE, nullptr, nullptr)) {
    return Failed("open a disk");
  }
  UniqueFd mount(static_cast<int>(
      syscall(SYS_fsmount, setup.get(), FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)));
  if (!mount.valid()) return Failed("mount a disk");
  return mount;
}

}  // namespace

absl::StatusOr<UniqueFd> MakeDisk(const std::filesystem::path& folder, int64_t bytes, uid_t owner) {
  // A sixteenth more holds the file system's own tables.
  ABSL_ASSIGN_OR_RETURN(const UniqueFd file, SetAside(folder, bytes + bytes / 16));
  ABSL_RETURN_IF_ERROR(Format(file));
  ABSL_ASSIGN_OR_RETURN(const Loop loop, AttachLoop(file));
  ABSL_ASSIGN_OR_RETURN(UniqueFd mount, MountDetached(loop));
  for (const char* scratch : guest::kFileFolders) {
    const std::string name = FolderOnDisk(scratch);
    if (mkdirat(mount.get(), name.c_str(), 0) != 0 ||
        fchmodat(mount.get(), name.c_str(), 0755, 0) != 0 ||
        fchownat(mount.get(), name.c_str(), owner, owner, 0) != 0) {
      return Failed("make a folder on a disk");
    }
  }
  return mount;
}

absl::StatusOr<std::filesystem::path> PrepareDiskFolder(const std::filesystem::path& folder,
                                                        uid_t owner) {
  if (folder.empty()) return absl::FailedPreconditionError("executor.disk_folder is not set");
  if (!process::IsRoot()) return absl::FailedPreconditionError("the executor is not root");
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  // A failure to make it shows here.
  std::filesystem::path found = std::filesystem::canonical(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make " + folder.string());
  ABSL_RETURN_IF_ERROR(MakeDisk(found, kTestDiskBytes, owner).status());
  return found;
}

std::string FolderOnDisk(const char* folder) { return std::filesystem::path(folder).filename(); }

}  // namespace tollbox::executor
