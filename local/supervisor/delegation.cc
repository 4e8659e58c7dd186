#include "local/supervisor/delegation.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <sys/stat.h>

#include <fstream>

#include "common/files/files.h"
#include "common/process/systemd.h"

namespace tollbox::local {

bool StepAsideInCgroup(pid_t self, std::string_view membership,
                       const std::filesystem::path& mount) {
  // With v2 alone, this is the only line.
  if (!absl::ConsumePrefix(&membership, "0::/")) return false;
  const std::filesystem::path own = mount / absl::StripAsciiWhitespace(membership);
  if (process::SystemdOwns(own) ||
      files::Read(own / "cgroup.procs").value_or("") != absl::StrCat(self, "\n") ||
      !files::Read(own / "cgroup.controllers").value_or("").contains("memory")) {
    return false;
  }
  // If the group is not ours to write, the executor says so.
  mkdir((own / "main").c_str(), 0755);
  return static_cast<bool>(std::ofstream(own / "main/cgroup.procs") << self << std::flush);
}

}  // namespace tollbox::local
