#include "gateway/store/folder_store.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/files/files.h"
#include "common/files/unique_fd.h"

namespace tollbox::gateway {
namespace {

namespace fs = std::filesystem;

constexpr int kPutTries = 100;

absl::Status FolderError(std::string_view verb, const fs::path& path, int error = errno) {
  return absl::UnavailableError(absl::StrCat("cannot ", verb, " ", path.string(), ": ",
                                             std::generic_category().message(error)));
}

absl::Status CheckPart(std::string_view part) {
  if (!part.empty() && !part.starts_with('.') && !part.contains('/') && !part.contains('\0')) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("an object's name must be HOLDER/NAME");
}

absl::Status SyncFolder(const fs::path& path) {
  const UniqueFd folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder.valid() && fsync(folder.get()) == 0 ? absl::OkStatus() : FolderError("sync", path);
}

}  // namespace

absl::Status FolderStore::Put(const std::string& name, std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(const fs::path path, PathOf(name));
  const fs::path folder = path.parent_path();
  absl::Status written;
  for (int tries = 0; tries < kPutTries; ++tries) {
    if (mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) return FolderError("make", folder);
    written = files::WriteAtomically(path, bytes);
    // A Delete may have found the folder empty, and removed it.
    if (!absl::IsNotFound(written)) break;
  }
  if (!written.ok()) return absl::UnavailableError(written.message());
  // Whoever made the holder's folder may not have synced it yet.
  return SyncFolder(root_);
}

absl::StatusOr<std::string> FolderStore::Get(const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const fs::path path, PathOf(name));
  absl::StatusOr<std::string> bytes = files::Read(path);
  if (bytes.ok()) return bytes;
  if (!absl::IsNotFound(bytes.status())) return absl::UnavailableError(bytes.status().message());
  ABSL_RETURN_IF_ERROR(CheckRoot());
  return bytes;
}

absl::StatusOr<std::vector<std::string>> FolderStore::List(const std::string& holder) {
  ABSL_RETURN_IF_ERROR(CheckPart(holder));
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator file(root_ / holder, error); !error && file != end(file);
       file.increment(error)) {
    names.push_back(absl::StrCat(holder, "/", file->path().filename().string()));
  }
  if (error && error.value() != ENOENT) return FolderError("list", root_ / holder, error.value());
  if (error) ABSL_RETURN_IF_ERROR(CheckRoot());
  return names;
}

absl::Status FolderStore::Delete(const std::string& name) {
  ABSL_ASSIGN_OR_RETURN(const fs::path path, PathOf(name));
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return FolderError("delete", path);
  // This fails while the holder has other objects.
  rmdir(path.parent_path().c_str());
  return CheckRoot();
}

absl::Status FolderStore::Probe() {
  std::string path = root_ / ".probe.XXXXXX";
  const UniqueFd file(mkostemp(path.data(), O_CLOEXEC));
  if (!file.valid()) return FolderError("write in", root_);
  unlink(path.c_str());
  // A whole block, since a full disk may still find room for a few bytes.
  const std::string block(4096, 'x');
  return write(file.get(), block.data(), block.size()) > 0 ? absl::OkStatus()
                                                           : FolderError("write in", root_);
}

absl::StatusOr<fs::path> FolderStore::PathOf(const std::string& name) const {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(name, absl::MaxSplits('/', 1));
  ABSL_RETURN_IF_ERROR(CheckPart(parts.first));
  ABSL_RETURN_IF_ERROR(CheckPart(parts.second));
  return root_ / name;
}

absl::Status FolderStore::CheckRoot() const {
  return access(root_.c_str(), X_OK) == 0 ? absl::OkStatus() : FolderError("open", root_);
}

}  // namespace tollbox::gateway
