#include "common/process/systemd.h"

#include <sys/stat.h>
#include <sys/xattr.h>

namespace tollbox::process {
namespace {

bool IsDelegated(const std::filesystem::path& unit) {
  for (const char* mark : {"trusted.delegate", "user.delegate"}) {
    char value = 0;
    if (getxattr(unit.c_str(), mark, &value, 1) == 1) return value == '1';
  }
  struct stat folder{};
  return stat(unit.c_str(), &folder) == 0 && folder.st_uid != 0;
}

}  // namespace

bool SystemdOwns(const std::filesystem::path& group) {
  for (auto above = group; above.has_relative_path(); above = above.parent_path()) {
    const std::filesystem::path kind = above.extension();
    if (kind == ".slice") return true;
    if (kind == ".service" || kind == ".scope") return !IsDelegated(above);
  }
  return false;
}

}  // namespace tollbox::process
