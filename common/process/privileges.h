#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace tollbox::process {

// The user and group `nobody`.
inline constexpr uid_t kNobody = 65534;

bool IsRoot();

// What root turns into: a user with no other group and no way back.
struct Unprivileged {
  uid_t uid = kNobody;
  gid_t gid = kNobody;
  // Files and folders that stay reachable by these same paths, links included, even where a folder
  // on the way is closed to the user. In a private mount namespace, such a folder is covered by one
  // that holds only what is named here. Nothing changes on disk, so the named paths' own owners and
  // modes still apply.
  std::vector<std::filesystem::path> reachable;
  // From a folder to the descriptor of a detached mount, which covers it in that namespace alone.
  std::map<std::filesystem::path, int> mounts;
};

// Drops this process's privileges for good, and keeps its parent-death signal. Does nothing unless
// we are root. After an error the process is half changed, and must exit.
// REQUIRES: no other thread exists. For a child, set Command::unprivileged.
absl::Status DropPrivileges(const Unprivileged& user);

// The same in two halves, so that the second can run between fork and exec.
class PrivilegeDrop {
 public:
  static absl::StatusOr<PrivilegeDrop> Plan(const Unprivileged& user);

  // Async-signal-safe, and affects only the calling thread. Returns null, or with errno set, a
  // literal that says what could not be done.
  const char* Apply();

 private:
  struct Step {
    enum Action { kCover, kMakeFolder, kMakeFile, kMakeLink, kBind } action;
    std::string path;
    std::string link_target;
    int tree = -1;
  };

  PrivilegeDrop(uid_t uid, gid_t gid) : uid_(uid), gid_(gid) {}
  const char* OpenPaths();
  static bool Take(const Step& step);

  uid_t uid_;
  gid_t gid_;
  std::map<std::filesystem::path, int> mounts_;
  std::vector<Step> steps_;
};

}  // namespace tollbox::process
