#include "executor-svc/guest/init/workspace.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <set>

// Passes an errno on.
#define TRY(name, result)                                                             \
  auto name = (result); /* NOLINT(bugprone-macro-parentheses): it is declared here */ \
  if (!(name)) return std::unexpected((name).error())

namespace tollbox::executor::guest {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;
// So that a listing of links alone fits in a frame.
constexpr size_t kMaxListedTargetBytes = 512;

// A path that had no link in it a moment ago.
struct Location {
  Location Staged(const FileRequest& request) const {
    return request.staged.empty() ? *this : Location{top, request.staged};
  }

  // One of kFileFolders.
  fs::path top;
  // "." for that folder itself.
  fs::path below;
};

// What does not exist yet is taken as it is written.
Result<Location> Locate(const std::string& path, bool follow_last = true) {
  const fs::path whole = fs::path(kWorkspace) / path;
  std::deque<fs::path> parts(whole.begin(), whole.end());
  fs::path here;
  for (int links = 0; !parts.empty();) {
    const fs::path part = std::move(parts.front());
    parts.pop_front();
    if (part.empty() || part == ".") continue;
    const fs::path next = part == ".." ? here.parent_path() : here / part;
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(next, is_no_link);
    if (is_no_link || (parts.empty() && !follow_last)) {
      here = next;
    } else if (++links > kMaxLinks) {
      return std::unexpected(ELOOP);
    } else {
      parts.insert(parts.begin(), target.begin(), target.end());
    }
  }
  for (const char* top : kFileFolders) {
    const fs::path below = here.lexically_relative(top);
    if (!below.empty() && *below.begin() != "..") return Location{top, below};
  }
  return std::unexpected(ELOOP);
}

// Opens one name, which must be of the given type. A link has come since Locate, and is refused.
Result<UniqueFd> OpenEntry(int folder, const fs::path& name, int flags, mode_t type) {
  UniqueFd entry(openat(folder, name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644));
  struct stat info{};
  if (!entry.valid() || fstat(entry.get(), &info) != 0) {
    return std::unexpected(errno == ENXIO ? ENODEV : errno);
  }
  if ((info.st_mode & S_IFMT) == type) return entry;
  if (type == S_IFDIR) return std::unexpected(ENOTDIR);
  return std::unexpected(S_ISDIR(info.st_mode) ? EISDIR : ENODEV);
}

// Opens the folder that holds the location's last name.
Result<UniqueFd> OpenParent(const Location& location, bool make) {
  Result<UniqueFd> folder = OpenEntry(AT_FDCWD, location.top, O_RDONLY, S_IFDIR);
  for (const fs::path& name : location.below.parent_path()) {
    if (!folder) break;
    if (make) mkdirat(folder->get(), name.c_str(), 0755);
    folder = OpenEntry(folder->get(), name, O_RDONLY, S_IFDIR);
  }
  return folder;
}

Result<UniqueFd> Open(const Location& location, int flags, mode_t type = S_IFREG) {
  TRY(folder, OpenParent(location, (flags & O_CREAT) != 0));
  return OpenEntry(folder->get(), location.below.filename(), flags, type);
}

Result<void> SetMode(const UniqueFd& file, std::optional<mode_t> mode) {
  if (mode && fchmod(file.get(), *mode) != 0) return std::unexpected(errno);
  return {};
}

Result<Entry> Describe(int folder, const std::string& name, size_t max_target_bytes) {
  struct stat info{};
  if (fstatat(folder, name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) return std::unexpected(errno);
  Entry entry = {.name = name, .mode = info.st_mode};
  if (S_ISREG(info.st_mode)) entry.size = info.st_size;
  if (info.st_mtime > 0)
    entry.modified_ms =
        static_cast<uint64_t>(info.st_mtime) * 1000 + info.st_mtim.tv_nsec / 1'000'000;
  if (!S_ISLNK(info.st_mode)) return entry;
  std::string target(max_target_bytes, '\0');
  const ssize_t length = readlinkat(folder, name.c_str(), target.data(), target.size());
  if (length > 0 && length < std::ssize(target)) entry.link_target = target.substr(0, length);
  return entry;
}

Result<Entry> Describe(const Location& location) {
  TRY(folder, OpenParent(location, /*make=*/false));
  return Describe(folder->get(), location.below.filename(), PATH_MAX);
}

// Between two of kFileFolders, which are file systems of their own. It is copied under a hidden
// name, so that the destination changes only if all of it fits.
Result<void> MoveAcross(const fs::path& source, const fs::path& top, int folder,
                        const fs::path& name) {
  const fs::path staged = top / (std::string(kUploadPrefix) + "moved");
  std::error_code error, ignored;
  fs::remove_all(staged, ignored);
  fs::copy(source, staged, fs::copy_options::recursive | fs::copy_options::copy_symlinks, error);
  if (!error && renameat(AT_FDCWD, staged.c_str(), folder, name.c_str()) != 0)
    error.assign(errno, std::generic_category());
  if (!error) return {};
  fs::remove_all(staged, ignored);
  return std::unexpected(error.value());
}

// Memory stays bounded, however many there are.
Result<std::set<std::string>> FirstNames(int folder, std::string_view after) {
  DIR* const entries = fdopendir(fcntl(folder, F_DUPFD_CLOEXEC, 0));
  if (entries == nullptr) return std::unexpected(errno);
  std::set<std::string> names;
  while (const dirent* entry = readdir(entries)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != ".." && name > after) names.emplace(name);
    if (names.size() > kMaxListed + 1) names.erase(std::prev(names.end()));
  }
  closedir(entries);
  return names;
}

}  // namespace

Result<void> Put(const FileRequest& request) {
  TRY(location, Locate(request.path));
  auto offset = static_cast<off_t>(request.offset);
  TRY(file, Open(location->Staged(request), O_WRONLY | (offset == 0 ? O_CREAT | O_TRUNC : 0)));
  for (std::string_view bytes = request.bytes; !bytes.empty();) {
    const ssize_t written = pwrite(file->get(), bytes.data(), bytes.size(), offset);
    if (written < 0) return std::unexpected(errno);
    bytes.remove_prefix(written);
    offset += written;
  }
  return SetMode(*file, request.mode);
}

Result<std::string> Get(const FileRequest& request) {
  TRY(location, Locate(request.path));
  TRY(file, Open(*location, O_RDONLY));
  std::string piece(std::min<size_t>(request.length, kFilePieceBytes), '\0');
  const ssize_t count =
      pread(file->get(), piece.data(), piece.size(), static_cast<off_t>(request.offset));
  if (count < 0) return std::unexpected(errno);
  piece.resize(count);
  return piece;
}

Result<Listing> List(const FileRequest& request) {
  TRY(location, Locate(request.path));
  TRY(opened, Open(*location, O_RDONLY).or_else([&](int error) -> Result<UniqueFd> {
    if (error != EISDIR) return std::unexpected(error);
    return Open(*location, O_RDONLY, S_IFDIR);
  }));
  TRY(entry, Describe(*location));
  Listing listing = {.entry = *std::move(entry), .children = {}};
  if (!S_ISDIR(listing.entry.mode)) return listing;

  TRY(names, FirstNames(opened->get(), request.bytes));
  for (const std::string& name : *names) {
    Result<Entry> child = Describe(opened->get(), name, kMaxListedTargetBytes);
    if (child) listing.children.push_back(*std::move(child));
  }
  return listing;
}

Result<Listing> Stat(const FileRequest& request) {
  TRY(location, Locate(request.path, /*follow_last=*/false));
  TRY(entry, Describe(*location));
  return Listing{.entry = *std::move(entry), .children = {}};
}

Result<void> MakeFolder(const FileRequest& request) {
  TRY(location, Locate(request.path));
  TRY(folder, OpenParent(*location, /*make=*/true));
  const fs::path name = location->below.filename();
  if (mkdirat(folder->get(), name.c_str(), 0755) == 0) return {};
  if (errno != EEXIST) return std::unexpected(errno);
  return std::unexpected(OpenEntry(folder->get(), name, O_RDONLY, S_IFDIR) ? EEXIST : ENOTDIR);
}

Result<void> Move(const FileRequest& request) {
  TRY(from, Locate(request.path, /*follow_last=*/false));
  TRY(to, Locate(request.bytes, /*follow_last=*/false));
  if (from->below == "." || to->below == ".") return std::unexpected(EBUSY);
  TRY(exists, Describe(*from));
  TRY(source, OpenParent(*from, /*make=*/false));
  TRY(folder, OpenParent(*to, /*make=*/true));
  const fs::path name = to->below.filename();
  if (renameat(source->get(), from->below.filename().c_str(), folder->get(), name.c_str()) == 0)
    return {};
  if (errno != EXDEV) return std::unexpected(errno);
  TRY(copied, MoveAcross(from->top / from->below, to->top, folder->get(), name));
  return Remove(request);
}

Result<off_t> Replace(const FileRequest& request) {
  TRY(location, Locate(request.path));
  TRY(source, Open(location->Staged(request), O_RDONLY));
  TRY(folder, OpenParent(*location, /*make=*/true));
  // Only what could be written is replaced, and it keeps its mode.
  const fs::path name = location->below.filename();
  const Result<UniqueFd> old = OpenEntry(folder->get(), name, O_WRONLY, S_IFREG);
  if (!old && old.error() != ENOENT) return std::unexpected(old.error());
  std::optional<mode_t> mode = request.mode;
  if (struct stat info{}; !mode && old && fstat(old->get(), &info) == 0) mode = info.st_mode;
  TRY(set, SetMode(*source, mode));
  if (renameat(AT_FDCWD, (location->top / request.staged).c_str(), folder->get(), name.c_str()) !=
      0) {
    return std::unexpected(errno);
  }
  return lseek(source->get(), 0, SEEK_END);
}

Result<off_t> Append(const FileRequest& request) {
  TRY(location, Locate(request.path));
  TRY(source, Open(location->Staged(request), O_RDONLY));
  TRY(file, Open(*location, O_WRONLY | O_CREAT | O_APPEND));
  const off_t before = lseek(file->get(), 0, SEEK_END);
  std::string piece(kFilePieceBytes, '\0');
  for (ssize_t count = 0; (count = read(source->get(), piece.data(), piece.size())) != 0;) {
    // A short write sets no errno.
    if (count > 0) errno = ENOSPC;
    if (count > 0 && write(file->get(), piece.data(), count) == count) continue;
    const int error = errno;
    return std::unexpected(ftruncate(file->get(), before) == 0 ? error : errno);
  }
  TRY(set, SetMode(*file, request.mode));
  return Remove(request).transform([&] { return lseek(file->get(), 0, SEEK_END); });
}

Result<void> Remove(const FileRequest& request) {
  // A link is removed, and not what it leads to.
  TRY(found, Locate(request.path, /*follow_last=*/!request.staged.empty()));
  const Location location = found->Staged(request);
  if (location.below == ".") return std::unexpected(EBUSY);
  std::error_code error;
  const fs::path path = location.top / location.below;
  // Under gVisor, remove_all would first empty the folder that a link leads to.
  if (unlink(path.c_str()) == 0) return {};
  if (fs::remove_all(path, error) == 0) return std::unexpected(ENOENT);
  if (error) return std::unexpected(error.value());
  return {};
}

Result<UniqueFd> OpenFolder(const std::string& path) {
  // The final dot makes the kernel check that the folder may be entered.
  UniqueFd folder(
      open((fs::path(kWorkspace) / path / ".").c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid()) return std::unexpected(errno);
  return folder;
}

bool IsDiskFull() {
  return std::ranges::any_of(kScratchFolders, [](const char* folder) {
    struct statvfs info{};
    return statvfs(folder, &info) == 0 && info.f_blocks > 0 && info.f_bavail == 0;
  });
}

}  // namespace tollbox::executor::guest
