#include "executor-svc/guest/helpers/watch.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <map>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/protocol.h"

namespace tollbox::executor::guest {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kWatchedEvents = IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB;

class Watcher {
 public:
  Watcher(fs::path top, bool recursive) : top_(std::move(top)), recursive_(recursive) {}

  int Run() {
    if (!inotify_.valid() || !Add("", /*is_new=*/false)) return errno;
    Report(Change::kWatching, "");
    alignas(inotify_event) static char buffer[kChunkBytes];
    while (fflush(stdout) == 0 && !folders_.empty()) {
      const ssize_t count = read(inotify_.get(), buffer, sizeof buffer);
      if (count < 0) return errno;
      for (ssize_t at = 0; at < count;) {
        const auto& event = *reinterpret_cast<const inotify_event*>(buffer + at);
        if ((event.mask & IN_Q_OVERFLOW) != 0) return EOVERFLOW;
        if (!Handle(event)) return errno;
        at += static_cast<ssize_t>(sizeof event + event.len);
      }
    }
    return ENOENT;
  }

 private:
  static void Report(Change change, const fs::path& path) {
    printf("%c%s%c", static_cast<char>(change), path.c_str(), '\0');
  }

  // What a new folder holds came before its watch did, and is reported here.
  bool Add(const fs::path& folder, bool is_new) {
    const int watch = inotify_add_watch(inotify_.get(), (top_ / folder).c_str(), kWatchedEvents);
    if (watch < 0) return !folder.empty() && errno != ENOSPC;
    folders_[watch] = folder;
    if (!recursive_) return true;
    std::error_code error;
    for (fs::directory_iterator child(top_ / folder, error), end; !error && child != end;
         child.increment(error)) {
      const fs::path path = folder / child->path().filename();
      std::error_code is_gone;
      const bool is_folder = fs::is_directory(child->symlink_status(is_gone));
      if (is_new) Report(Change::kCreate, path);
      if (is_new && !is_folder) Report(Change::kWrite, path);
      if (is_folder && !Add(path, is_new)) return false;
    }
    return true;
  }

  bool Handle(const inotify_event& event) {
    const auto has = [&](uint32_t bits) { return (event.mask & bits) != 0; };
    if (has(IN_IGNORED)) folders_.erase(event.wd);
    const auto folder = folders_.find(event.wd);
    const std::string_view name = event.len > 0 ? event.name : "";
    if (folder == folders_.end() || name.empty() || name.starts_with(kUploadPrefix)) return true;

    const fs::path path = folder->second / name;
    if (has(IN_MOVED_FROM)) renamed_ = event.cookie;
    // As an upload does, which arrives whole.
    const bool came_in = has(IN_MOVED_TO) && event.cookie != renamed_;
    if (has(IN_CREATE | IN_MOVED_TO)) Report(Change::kCreate, path);
    if (has(IN_MODIFY) || (came_in && !has(IN_ISDIR))) Report(Change::kWrite, path);
    if (has(IN_DELETE)) Report(Change::kRemove, path);
    if (has(IN_MOVED_FROM)) Report(Change::kRename, path);
    if (has(IN_ATTRIB)) Report(Change::kChmod, path);
    if (!recursive_ || !has(IN_ISDIR)) return true;
    if (has(IN_MOVED_FROM)) Drop(path);
    return !has(IN_CREATE | IN_MOVED_TO) || Add(path, has(IN_CREATE) || came_in);
  }

  void Drop(const fs::path& moved) {
    std::erase_if(folders_, [&](const auto& entry) {
      const bool is_below = (entry.second / "").native().starts_with((moved / "").native());
      if (is_below) inotify_rm_watch(inotify_.get(), entry.first);
      return is_below;
    });
  }

  const fs::path top_;
  const bool recursive_;
  const UniqueFd inotify_{inotify_init1(IN_CLOEXEC)};
  std::map<int, fs::path> folders_;
  // Pairs the two halves of the last rename.
  uint32_t renamed_ = 0;
};

}  // namespace

int WatchFolder(const std::string& folder, bool recursive) {
  return Watcher(fs::path(kWorkspace) / folder, recursive).Run();
}

}  // namespace tollbox::executor::guest
