#include "executor-svc/launchers/namespaces/bubblewrap.h"

#include <absl/strings/str_cat.h>
#include <unistd.h>

#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::bubblewrap {

std::vector<std::string> Arguments(const std::filesystem::path& bwrap,
                                   const std::filesystem::path& init, const SandboxSpec& spec) {
  std::vector<std::string> all = {bwrap};
  const auto add = [&](std::initializer_list<std::string> more) { all.insert(all.end(), more); };

  // Not --unshare-all, which goes on without a namespace that it cannot have.
  add({"--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts",
       "--unshare-cgroup"});
  add({"--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--cap-drop", "ALL"});
  add({"--as-pid-1", "--die-with-parent", "--new-session", "--clearenv"});
  add({"--seccomp", absl::StrCat(kFilterDescriptor), "--info-fd", absl::StrCat(kInfoDescriptor)});

  add({"--ro-bind", spec.image.root, "/", "--ro-bind", init, "/init", "--dev", "/dev"});
  for (const char* folder : guest::kScratchFolders) {
    add({"--size", absl::StrCat(spec.disk_bytes), "--tmpfs", folder});
  }
  add({"--remount-ro", "/dev"});

  // A namespace's owner may write some settings without any capability. What /proc/sys shows
  // depends on who reads it, so the job still sees its own.
  add({"--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"});
  for (const char* file : {"/proc/cmdline", "/proc/keys"}) {
    if (access(file, F_OK) == 0) add({"--ro-bind", "/dev/null", file});
  }

  add({"--chdir", "/", "/init"});
  return all;
}

std::string_view CureFor(std::string_view complaint) {
  if (complaint.contains("mount proc")) {
    return "A container is hiding parts of /proc. Start it with --security-opt "
           "systempaths=unconfined, or run Tollbox on the host.";
  }
  for (const char* sign : {"namespace", "uid map", "RTM_NEW", "make / slave", "pivot_root"}) {
    if (!complaint.contains(sign)) continue;
    return "Allow unprivileged user namespaces. The sysctls user.max_user_namespaces and "
           "kernel.unprivileged_userns_clone must not be 0. On Ubuntu, give libexec/bwrap an "
           "AppArmor profile with `userns,` or set kernel.apparmor_restrict_unprivileged_userns=0. "
           "A container needs --privileged.";
  }
  if (complaint.contains("Permission denied") || complaint.contains("shared libraries")) {
    return "Let every user read and execute bwrap, its libraries, tollbox-init and the image "
           "(chmod -R a+rX), on a filesystem that is not mounted noexec.";
  }
  return "";
}

}  // namespace tollbox::executor::bubblewrap
