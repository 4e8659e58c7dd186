#include "executor-svc/guest/init/workspace.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <set>

namespace tollbox::executor::guest {
namespace {

// Opens one name, which must be of the given type.
Result<UniqueFd> OpenEntry(int folder, const std::string& name, int flags, mode_t type) {
  if (name == ".." || name.empty()) return std::unexpected(EINVAL);
  UniqueFd entry(openat(folder, name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644));
  struct stat info{};
  if (!entry.valid() || fstat(entry.get(), &info) != 0) {
    return std::unexpected(errno == ENXIO ? ENODEV : errno);
  }
  if ((info.st_mode & S_IFMT) == type) return entry;
  if (type == S_IFDIR) return std::unexpected(ENOTDIR);
  return std::unexpected(S_ISDIR(info.st_mode) ? EISDIR : ENODEV);
}

// Opens the folder that holds the path's last name.
Result<UniqueFd> OpenParent(std::string_view path, bool make) {
  Result<UniqueFd> folder = OpenEntry(AT_FDCWD, kWorkspace, O_RDONLY, S_IFDIR);
  while (folder && path.contains('/')) {
    const std::string name(path.substr(0, path.find('/')));
    path.remove_prefix(name.size() + 1);
    if (make) mkdirat(folder->get(), name.c_str(), 0755);
    folder = OpenEntry(folder->get(), name, O_RDONLY, S_IFDIR);
  }
  return folder;
}

std::string LastName(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string InWorkspace(const std::string& name) { return kWorkspace + ("/" + name); }

Result<UniqueFd> OpenPath(std::string_view path, int flags, mode_t type = S_IFREG) {
  const Result<UniqueFd> folder = OpenParent(path, (flags & O_CREAT) != 0);
  if (!folder) return std::unexpected(folder.error());
  return OpenEntry(folder->get(), LastName(path), flags, type);
}

Entry Describe(std::string name, const struct stat& info) {
  return {std::move(name), info.st_mode & S_IFMT,
          S_ISREG(info.st_mode) ? static_cast<uint64_t>(info.st_size) : 0};
}

// Memory stays bounded, however many there are.
Result<std::set<std::string>> FirstNames(int folder) {
  DIR* const entries = fdopendir(fcntl(folder, F_DUPFD_CLOEXEC, 0));
  if (entries == nullptr) return std::unexpected(errno);
  std::set<std::string> names;
  while (const dirent* entry = readdir(entries)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace(name);
    if (names.size() > kMaxListed + 1) names.erase(std::prev(names.end()));
  }
  closedir(entries);
  return names;
}

}  // namespace

Result<void> Put(std::string_view path, off_t offset, std::string_view bytes) {
  const Result<UniqueFd> file = OpenPath(path, O_WRONLY | (offset == 0 ? O_CREAT | O_TRUNC : 0));
  if (!file) return std::unexpected(file.error());
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file->get(), bytes.data(), bytes.size(), offset);
    if (written < 0) return std::unexpected(errno);
    bytes.remove_prefix(written);
    offset += written;
  }
  return {};
}

Result<std::string> Get(std::string_view path, off_t offset, size_t length) {
  const Result<UniqueFd> file = OpenPath(path, O_RDONLY);
  if (!file) return std::unexpected(file.error());
  std::string chunk(std::min(length, kFilePieceBytes), '\0');
  const ssize_t count = pread(file->get(), chunk.data(), chunk.size(), offset);
  if (count < 0) return std::unexpected(errno);
  chunk.resize(count);
  return chunk;
}

Result<Listing> List(std::string_view path) {
  if (path.empty()) path = ".";
  Result<UniqueFd> opened = OpenPath(path, O_RDONLY);
  if (!opened && opened.error() == EISDIR) opened = OpenPath(path, O_RDONLY, S_IFDIR);
  if (!opened) return std::unexpected(opened.error());
  struct stat info{};
  if (fstat(opened->get(), &info) != 0) return std::unexpected(errno);
  Listing listing = {.entry = Describe("", info), .children = {}};
  if (!S_ISDIR(info.st_mode)) return listing;

  const Result<std::set<std::string>> names = FirstNames(opened->get());
  if (!names) return std::unexpected(names.error());
  for (const std::string& name : *names) {
    if (fstatat(opened->get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) continue;
    listing.children.push_back(Describe(name, info));
  }
  return listing;
}

Result<off_t> Replace(std::string_view path, const std::string& staged) {
  const Result<UniqueFd> source = OpenPath(staged, O_RDONLY);
  if (!source) return std::unexpected(source.error());
  const Result<UniqueFd> folder = OpenParent(path, /*make=*/true);
  if (!folder) return std::unexpected(folder.error());
  // Only what could be written is replaced, and it keeps its mode.
  const Result<UniqueFd> old = OpenEntry(folder->get(), LastName(path), O_WRONLY, S_IFREG);
  if (!old && old.error() != ENOENT) return std::unexpected(old.error());
  if (struct stat info{}; old && fstat(old->get(), &info) == 0) fchmod(source->get(), info.st_mode);
  if (renameat(AT_FDCWD, InWorkspace(staged).c_str(), folder->get(), LastName(path).c_str()) != 0) {
    return std::unexpected(errno);
  }
  return lseek(source->get(), 0, SEEK_END);
}

Result<off_t> Append(std::string_view path, const std::string& staged) {
  const Result<UniqueFd> source = OpenPath(staged, O_RDONLY);
  if (!source) return std::unexpected(source.error());
  const Result<UniqueFd> file = OpenPath(path, O_WRONLY | O_CREAT | O_APPEND);
  if (!file) return std::unexpected(file.error());
  const off_t before = lseek(file->get(), 0, SEEK_END);
  std::string piece(kFilePieceBytes, '\0');
  for (ssize_t count = 0; (count = read(source->get(), piece.data(), piece.size())) != 0;) {
    // A short write sets no errno.
    if (count > 0) errno = ENOSPC;
    if (count > 0 && write(file->get(), piece.data(), count) == count) continue;
    const int error = errno;
    return std::unexpected(ftruncate(file->get(), before) == 0 ? error : errno);
  }
  return Remove(staged).transform([&] { return lseek(file->get(), 0, SEEK_END); });
}

Result<void> Remove(const std::string& staged) {
  if (unlink(InWorkspace(staged).c_str()) != 0) return std::unexpected(errno);
  return {};
}

Result<UniqueFd> OpenFolder(const std::string& path) {
  // The final dot makes the kernel check that the folder may be entered.
  const std::string whole = (path.starts_with('/') ? "" : kWorkspace) + ("/" + path) + "/.";
  UniqueFd folder(open(whole.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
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
