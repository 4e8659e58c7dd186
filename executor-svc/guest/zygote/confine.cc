#include "executor-svc/guest/zygote/confine.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "executor-svc/guest/init/user_map.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {
namespace {

constexpr unsigned long kInert = MS_NOSUID | MS_NODEV | MS_NOEXEC;

// The rest of the zygote's mounts are read-only, and a user namespace cannot change that.
bool MountScratchFolders(const std::string& disk_bytes) {
  const std::string options = "mode=755,size=" + disk_bytes;
  return std::ranges::all_of(kScratchFolders, [&](const char* folder) {
    return mount("tmpfs", folder, "tmpfs", MS_NOSUID | MS_NODEV, options.c_str()) == 0;
  });
}

bool MountTerminals() {
  return mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
               "newinstance,ptmxmode=0666,mode=620") == 0;
}

bool MountProc() {
  const auto hide = [](const char* file) {
    return mount("/dev/null", file, nullptr, MS_BIND, nullptr) == 0 || errno == ENOENT;
  };
  // A namespace's owner may write some settings without any capability.
  return mount("proc", "/proc", "proc", kInert, nullptr) == 0 &&
         mount("/proc/sys", "/proc/sys", nullptr, MS_BIND, nullptr) == 0 &&
         mount(nullptr, "/proc/sys", nullptr, MS_BIND | MS_REMOUNT | MS_RDONLY | kInert, nullptr) ==
             0 &&
         hide("/proc/cmdline") && hide("/proc/keys");
}

bool RaiseLoopback() {
  const UniqueFd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  memcpy(request.ifr_name, "lo", sizeof "lo");
  request.ifr_flags = IFF_UP;
  return ioctl(any.get(), SIOCSIFFLAGS, &request) == 0;
}

bool DropCapabilities() {
  // The kernel may know more of them than our headers do.
  for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;) ++capability;
  if (errno != EINVAL) return false;
  __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
  return syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

bool LoadFilter(std::string_view filter) {
  const sock_fprog program = {
      .len = static_cast<unsigned short>(filter.size() / sizeof(sock_filter)),
      .filter = reinterpret_cast<sock_filter*>(const_cast<char*>(filter.data()))};
  return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

const char* Confine(std::span<const UniqueFd> cgroups, const std::string& disk_bytes,
                    std::string_view filter) {
  // First, so that all the rest is charged to the sandbox, and its cgroup namespace starts there.
  for (const UniqueFd& cgroup : cgroups) {
    if (write(cgroup.get(), "0", 1) != 1) return "join its cgroup";
  }
  if (!MapUser("1000 1000 1")) return "write its uid map";
  if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) != 0) {
    return "make its namespaces";
  }
  if (!MountScratchFolders(disk_bytes)) return "mount its folders";
  if (!MountTerminals()) return "mount its terminals";
  if (!MountProc()) return "mount proc";
  if (!RaiseLoopback()) return "bring up its loopback interface";
  if (setsid() < 0) return "start a session";
  if (!DropCapabilities()) return "drop its capabilities";
  return LoadFilter(filter) ? nullptr : "load its seccomp filter";
}

}  // namespace tollbox::executor::guest
