#include "executor-svc/launchers/bubblewrap/cures.h"

namespace tollbox::executor::bubblewrap {

std::string_view CureFor(std::string_view complaint) {
  if (complaint.contains("mount proc")) {
    return "A container is hiding parts of /proc. Start it with --security-opt "
           "systempaths=unconfined, or run Tollbox on the host.";
  }
  for (const char* sign : {"namespace", "uid map", "RTM_NEW", "make / slave", "pivot_root"}) {
    if (!complaint.contains(sign)) continue;
    return "Allow unprivileged user namespaces. The sysctls user.max_user_namespaces and "
           "kernel.unprivileged_userns_clone must not be 0. Ubuntu needs an AppArmor profile. "
           "libexec/check-host prints the commands for each. "
           "A container needs --privileged.";
  }
  if (complaint.contains("Permission denied") || complaint.contains("shared libraries")) {
    return "Let every user read and execute bwrap, its libraries, tollbox-init and the image "
           "(chmod -R a+rX), on a filesystem that is not mounted noexec.";
  }
  return "";
}

}  // namespace tollbox::executor::bubblewrap
