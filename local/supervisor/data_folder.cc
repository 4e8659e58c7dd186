#include "local/supervisor/data_folder.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>

#include "common/files/files.h"
#include "libs/crypto/crypto.h"
#include "libs/text/text.h"

namespace tollbox::local {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<UniqueFd> Lock(const fs::path& folder) {
  UniqueFd lock(open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (lock.valid() && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  const int error = errno;
  if (error != EWOULDBLOCK) {
    return absl::ErrnoToStatus(error, "cannot use the data folder " + folder.string());
  }
  return absl::FailedPreconditionError(
      absl::StrCat("another `tollbox up` is using ", folder.string(),
                   ": stop it, or give this one its own --data and --port"));
}

}  // namespace

absl::Status MakePrivateFolder(const fs::path& path) {
  if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot make the folder " + path.string());
}

std::string RandomToken() { return absl::BytesToHexString(crypto::RandomBytes(16)); }

absl::StatusOr<DataFolder> DataFolder::Open(const fs::path& path) {
  std::error_code error;
  fs::path absolute = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot use the folder " + path.string());
  if (!absolute.has_filename()) absolute = absolute.parent_path();
  // The path goes into JSON and YAML.
  if (!text::IsValidUtf8(absolute.string())) {
    return absl::InvalidArgumentError("the data folder's path must be valid UTF-8");
  }
  // A failure here shows in the next step.
  fs::create_directories(absolute.parent_path(), error);
  ABSL_RETURN_IF_ERROR(MakePrivateFolder(absolute));
  ABSL_ASSIGN_OR_RETURN(UniqueFd lock, Lock(absolute));

  DataFolder folder(std::move(absolute), std::move(lock));
  for (const fs::path& inner : {folder.keys(), folder.logs(), folder.run()}) {
    ABSL_RETURN_IF_ERROR(MakePrivateFolder(inner));
  }
  return folder;
}

absl::StatusOr<std::string> DataFolder::Key(std::string_view name,
                                            absl::FunctionRef<std::string()> generate) const {
  const fs::path file = keys() / name;
  if (absl::IsNotFound(files::Read(file).status())) {
    ABSL_RETURN_IF_ERROR(files::WriteAtomically(file, generate() + "\n"));
  }
  ABSL_ASSIGN_OR_RETURN(const std::string content, files::Read(file));
  return std::string(absl::StripAsciiWhitespace(content));
}

std::string DataFolder::SocketAddress(std::string_view service) const {
  const std::string name = absl::StrCat(service, ".sock");
  const std::string whole = run() / name;
  return "unix:" + (whole.size() < sizeof sockaddr_un{}.sun_path ? whole : name);
}

}  // namespace tollbox::local
