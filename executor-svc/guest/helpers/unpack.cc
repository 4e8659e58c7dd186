#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <ranges>
#include <vector>

#include "common/files/unique_fd.h"
#include "executor-svc/guest/helpers/archive.h"
#include "executor-svc/guest/protocol.h"
#include "executor-svc/guest/tar.h"

namespace tollbox::executor::guest {
namespace {

using EntryType = TarEntry::Type;

constexpr size_t kPageBytes = 4096;

bool ReadInput(std::span<char> room) {
  return fread(room.data(), 1, room.size(), stdin) == room.size();
}

int ErrorOf(int result) { return result == 0 ? 0 : errno; }

// No link exists until the end, so the text alone tells where a path leads.
bool IsSaved(const std::string& path) {
  const std::string framed = "/" + path + "/";
  return !framed.contains("/../") && !framed.contains('\0') &&
         std::ranges::any_of(kSavedFolders,
                             [&](const std::string& top) { return framed.starts_with(top + "/"); });
}

std::array<timespec, 2> TimesOf(const TarEntry& entry) {
  return {{{.tv_nsec = UTIME_OMIT}, {entry.seconds, entry.nanoseconds}}};
}

int SetTime(const std::string& path, const TarEntry& entry) {
  return ErrorOf(utimensat(AT_FDCWD, path.c_str(), TimesOf(entry).data(), AT_SYMLINK_NOFOLLOW));
}

int SetModeAndTime(const std::string& path, const TarEntry& entry) {
  return chmod(path.c_str(), entry.mode & 07777) == 0 ? SetTime(path, entry) : errno;
}

// Pages of zeros stay holes, or a sparse file would not fit where it came from.
int WriteSparsely(const UniqueFd& file, std::string_view bytes, off_t offset) {
  const auto is_hole = [&](size_t at) {
    return bytes.substr(at, kPageBytes).find_first_not_of('\0') == std::string_view::npos;
  };
  for (size_t start = 0, end = 0; start < bytes.size(); start = end + kPageBytes) {
    for (end = start; end < bytes.size() && !is_hole(end);) end += kPageBytes;
    const std::string_view run = bytes.substr(start, end - start);
    // A short write sets no errno.
    errno = ENOSPC;
    if (!run.empty() && pwrite(file.get(), run.data(), run.size(),
                               offset + static_cast<off_t>(start)) != std::ssize(run)) {
      return errno;
    }
  }
  return 0;
}

int MakeFile(const std::string& path, const TarEntry& entry) {
  const uint64_t size = entry.size;
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600));
  if (!file.valid()) return errno;
  static char buffer[kChunkBytes];
  bool ends_in_zero = false;
  for (uint64_t offset = 0; offset < size;) {
    const std::span piece(buffer, std::min<uint64_t>(size - offset, sizeof buffer));
    if (!ReadInput(piece)) return EBADMSG;
    if (const int error = WriteSparsely(file, std::string_view(piece), static_cast<off_t>(offset)))
      return error;
    ends_in_zero = piece.back() == '\0';
    offset += piece.size();
  }
  if (!ReadInput({buffer, TarPadding(size)})) return EBADMSG;
  if (ends_in_zero && ftruncate(file.get(), static_cast<off_t>(size)) != 0) return errno;
  if (fchmod(file.get(), entry.mode & 07777) != 0) return errno;
  return ErrorOf(futimens(file.get(), TimesOf(entry).data()));
}

int Make(const TarEntry& entry) {
  const std::string path = "/" + entry.path;
  if (!IsSaved(entry.path) || (entry.type != EntryType::kFile && entry.size != 0)) return EBADMSG;
  switch (entry.type) {
    case EntryType::kFile:
      return MakeFile(path, entry);
    case EntryType::kHardLink:
      return IsSaved(entry.target) ? ErrorOf(link(("/" + entry.target).c_str(), path.c_str()))
                                   : EBADMSG;
    case EntryType::kLink:
      // A file keeps its place, so that nothing can be made below it.
      return MakeFile(path, entry);
    case EntryType::kFolder:
      return std::ranges::contains(kSavedFolders, path) ? 0 : ErrorOf(mkdir(path.c_str(), 0700));
    case EntryType::kPipe:
      return mkfifo(path.c_str(), 0600) == 0 ? SetModeAndTime(path, entry) : errno;
  }
  return EBADMSG;
}

// What must wait until all else is there.
int Complete(const TarEntry& entry) {
  const std::string path = "/" + entry.path;
  if (entry.type == EntryType::kFolder) return SetModeAndTime(path, entry);
  if (unlink(path.c_str()) != 0 || symlink(entry.target.c_str(), path.c_str()) != 0) return errno;
  return SetTime(path, entry);
}

}  // namespace

int UnpackFiles() {
  static char buffer[kChunkBytes];
  if (setvbuf(stdin, buffer, _IOFBF, sizeof buffer) != 0) return errno;
  std::vector<TarEntry> deferred;
  for (;;) {
    const auto header = ReadTarHeader(ReadInput);
    if (!header) return header.error();
    if (!*header) break;
    const TarEntry& entry = **header;
    if (const int error = Make(entry)) return error;
    if (entry.type == EntryType::kFolder || entry.type == EntryType::kLink)
      deferred.push_back(entry);
  }
  // Children first, since making one changes its folder's time.
  for (const TarEntry& entry : deferred | std::views::reverse) {
    if (const int error = Complete(entry)) return error;
  }
  // The sender waits until all of the ending is taken.
  while (fgetc(stdin) != EOF) {
  }
  return 0;
}

}  // namespace tollbox::executor::guest
