#include "common/files/files.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>

#include "common/files/unique_fd.h"

namespace tollbox::files {
namespace {

absl::Status LastError(std::string_view verb, const std::filesystem::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", verb, " ", path.string()));
}

bool WriteAll(int fd, std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = write(fd, content.data(), content.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) content.remove_prefix(written);
  }
  return true;
}

}  // namespace

absl::StatusOr<std::string> Read(const std::filesystem::path& path) {
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return LastError("read", path);
  std::string content;
  // Only a hint: the kernel's own files say that they are empty.
  if (struct stat info{}; fstat(file.get(), &info) == 0) content.reserve(info.st_size);
  std::array<char, 65536> buffer;
  while (const ssize_t count = read(file.get(), buffer.data(), buffer.size())) {
    if (count < 0 && errno != EINTR) return LastError("read", path);
    if (count > 0) content.append(buffer.data(), count);
  }
  return content;
}

absl::Status WriteAtomically(const std::filesystem::path& path, std::string_view content,
                             mode_t mode) {
  std::string draft = path.string() + ".XXXXXX";
  const UniqueFd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file.valid()) return LastError("write", path);
  if (fchmod(file.get(), mode) != 0 || !WriteAll(file.get(), content) || fsync(file.get()) != 0 ||
      rename(draft.c_str(), path.c_str()) != 0) {
    absl::Status failure = LastError("write", path);
    unlink(draft.c_str());
    return failure;
  }
  const std::filesystem::path parent = path.has_parent_path() ? path.parent_path() : ".";
  const UniqueFd folder(open(parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder.valid() || fsync(folder.get()) != 0) return LastError("sync", parent);
  return absl::OkStatus();
}

std::filesystem::path ProgramFolder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

}  // namespace tollbox::files
