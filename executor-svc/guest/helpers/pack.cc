#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <functional>
#include <map>
#include <vector>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/helpers/archive.h"
#include "executor-svc/guest/protocol.h"
#include "executor-svc/guest/tar.h"

namespace tollbox::executor::guest {
namespace {

// Gives its owner permissions that an entry lacks, for as long as it lives. That should be brief,
// since a helper that is killed takes nothing back.
class Permission {
 public:
  Permission(const std::string& path, const struct stat& info, mode_t needed)
      : path_(path), mode_(info.st_mode), lacked_((mode_ & needed) != needed) {
    if (lacked_) chmod(path_.c_str(), mode_ | needed);
  }
  Permission(const Permission&) = delete;
  ~Permission() {
    if (lacked_) chmod(path_.c_str(), mode_);
  }

 private:
  const std::string& path_;
  const mode_t mode_;
  const bool lacked_;
};

int OpenToRead(const std::string& file, const struct stat& info) {
  const Permission permission(file, info, S_IRUSR);
  return open(file.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
}

DIR* OpenToList(const std::string& folder, const struct stat& info) {
  const Permission permission(folder, info, S_IRUSR | S_IXUSR);
  return opendir(folder.c_str());
}

// Programs may be at work meanwhile, and what one has just removed is left out.
int UnlessGone(int error) {
  return error == ENOENT || error == ENOTDIR || error == ELOOP ? 0 : error;
}

// Visits all that is saved, each folder before what it holds. It stops at the first errno.
class Walk {
 public:
  using Visit = std::function<int(const std::string& path, const TarEntry&, const struct stat&)>;
  explicit Walk(Visit visit) : visit_(std::move(visit)) {}

  int Run() {
    for (const char* top : kSavedFolders) {
      if (const int error = Enter(top)) return error;
    }
    return 0;
  }

 private:
  int Enter(const std::string& path) {
    struct stat info{};
    if (lstat(path.c_str(), &info) != 0) return UnlessGone(errno);
    TarEntry entry = {.path = path.substr(1),
                      .mode = info.st_mode & 07777,
                      .seconds = info.st_mtim.tv_sec,
                      .nanoseconds = static_cast<uint32_t>(info.st_mtim.tv_nsec)};
    if (S_ISREG(info.st_mode)) return EnterFile(path, entry, info);
    if (S_ISDIR(info.st_mode)) {
      entry.type = TarEntry::Type::kFolder;
      const int error = visit_(path, entry, info);
      return error != 0 ? error : EnterChildren(path, info);
    }
    if (S_ISLNK(info.st_mode)) {
      entry.type = TarEntry::Type::kLink;
      entry.target.resize(PATH_MAX);
      const ssize_t length = readlink(path.c_str(), entry.target.data(), entry.target.size());
      if (length < 0) return UnlessGone(errno);
      entry.target.resize(length);
      return visit_(path, entry, info);
    }
    entry.type = TarEntry::Type::kPipe;
    return S_ISFIFO(info.st_mode) ? visit_(path, entry, info) : 0;
  }

  int EnterFile(const std::string& path, TarEntry& entry, const struct stat& info) {
    const std::pair inode(info.st_dev, info.st_ino);
    if (const auto first = first_names_.find(inode);
        info.st_nlink > 1 && first != first_names_.end()) {
      entry.type = TarEntry::Type::kHardLink;
      entry.target = first->second;
      return visit_(path, entry, info);
    }
    entry.size = info.st_size;
    const int error = visit_(path, entry, info);
    if (error == 0 && info.st_nlink > 1) first_names_[inode] = entry.path;
    return UnlessGone(error);
  }

  int EnterChildren(const std::string& folder, const struct stat& info) {
    DIR* const entries = OpenToList(folder, info);
    if (entries == nullptr) return UnlessGone(errno);
    std::vector<std::string> names;
    while (const dirent* entry = readdir(entries)) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != ".." && !name.starts_with(kUploadPrefix)) names.emplace_back(name);
    }
    closedir(entries);
    std::ranges::sort(names);
    const Permission permission(folder, info, S_IXUSR);
    for (const std::string& name : names) {
      if (const int error = Enter(std::string(folder).append("/").append(name))) return error;
    }
    return 0;
  }

  const Visit visit_;
  std::map<std::pair<dev_t, ino_t>, std::string> first_names_;
};

int Print(std::string_view bytes) {
  return fwrite(bytes.data(), 1, bytes.size(), stdout) == bytes.size() ? 0 : errno;
}

int PackEntry(const std::string& path, const TarEntry& entry, const struct stat& info) {
  if (entry.size == 0) return Print(EncodeTarHeader(entry));
  const UniqueFd file(OpenToRead(path, info));
  if (!file.valid()) return errno;
  if (const int error = Print(EncodeTarHeader(entry))) return error;

  static char buffer[kChunkBytes];
  for (uint64_t left = entry.size; left > 0;) {
    const size_t wanted = std::min<uint64_t>(left, sizeof buffer);
    ssize_t count = read(file.get(), buffer, wanted);
    if (count < 0) return errno;
    // It has shrunk, and its header has gone out.
    if (count == 0) count = std::fill_n(buffer, wanted, '\0') - buffer;
    if (const int error = Print({buffer, static_cast<size_t>(count)})) return error;
    left -= count;
  }
  return Print(std::string(TarPadding(entry.size), '\0'));
}

}  // namespace

int SurveyFiles() {
  uint64_t bytes = TarEnding().size();
  size_t fingerprint = 0;
  const int error =
      Walk([&](const std::string&, const TarEntry& entry, const struct stat& info) {
        const std::string header = EncodeTarHeader(entry);
        // Sparse files could add up to more than any number holds.
        bytes = std::min<uint64_t>(bytes + header.size() + entry.size + TarPadding(entry.size),
                                   INT64_MAX / 2);
        fingerprint = std::hash<std::string>()(header + std::to_string(fingerprint) +
                                               std::to_string(info.st_ctim.tv_nsec));
        return 0;
      }).Run();
  return error != 0 ? error : Print(std::to_string(bytes) + " " + std::to_string(fingerprint));
}

int PackFiles() {
  static char buffer[kChunkBytes];
  if (setvbuf(stdout, buffer, _IOFBF, sizeof buffer) != 0) return errno;
  if (const int error = Walk(PackEntry).Run()) return error;
  if (const int error = Print(TarEnding())) return error;
  return fflush(stdout) == 0 ? 0 : errno;
}

}  // namespace tollbox::executor::guest
