#include "cli/session/archive.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <vector>

#include "cli/connection/connection.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const fs::path& path, int error) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot write ", path.string(), ": ", std::strerror(error)));
}

// All at once, so that a deep tree does not hold a descriptor for each level.
absl::StatusOr<std::vector<fs::path>> OpenUpFolder(const fs::path& folder) {
  // An archive may leave a folder that its owner can neither read nor empty.
  chmod(folder.c_str(), S_IRWXU);
  std::error_code error;
  std::vector<fs::path> entries;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    entries.push_back(entry->path());
  }
  if (error) return CannotWrite(folder, error.value());
  return entries;
}

void RemoveTree(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(fs::symlink_status(path, error))) {
    for (const fs::path& entry : OpenUpFolder(path).value_or(std::vector<fs::path>())) {
      RemoveTree(entry);
    }
  }
  fs::remove_all(path, error);
}

}  // namespace

absl::StatusOr<TarProcess> TarProcess::Pack(const fs::path& folder) {
  return Start(folder, /*packs=*/true);
}

absl::StatusOr<TarProcess> TarProcess::Unpack(const fs::path& folder) {
  return Start(folder, /*packs=*/false);
}

absl::StatusOr<TarProcess> TarProcess::Start(const fs::path& folder, bool packs) {
  UniqueFd complaints(memfd_create("tar", MFD_CLOEXEC));
  int ends[2];
  if (!complaints.valid() || pipe2(ends, O_CLOEXEC) != 0) {
    return absl::ErrnoToStatus(errno, "cannot start tar");
  }
  UniqueFd ours(ends[packs ? 0 : 1]);
  const UniqueFd theirs(ends[packs ? 1 : 0]);
  // It gets no TAR_OPTIONS, which could turn off its checks of a stranger's paths.
  process::Command command = {.argv = {"/usr/bin/env", "tar", "-cf", "-", "."},
                              .environment = {"PATH=" + Variable("PATH").value_or("/usr/bin:/bin")},
                              .working_directory = folder,
                              .descriptors = {{packs ? STDOUT_FILENO : STDIN_FILENO, theirs.get()},
                                              {STDERR_FILENO, complaints.get()}},
                              .own_session = true,
                              .parent_death_signal = SIGKILL};
  if (!packs) {
    command.argv = {"/usr/bin/env", "tar", "-xf", "-", "--no-same-owner", "--no-same-permissions"};
  }
  ABSL_ASSIGN_OR_RETURN(process::Child child, process::Child::Start(command));
  return TarProcess(std::move(child), std::move(ours), std::move(complaints));
}

absl::StatusOr<size_t> TarProcess::Read(std::span<char> buffer) {
  const ssize_t count = TEMP_FAILURE_RETRY(read(pipe_.get(), buffer.data(), buffer.size()));
  if (count < 0) return absl::ErrnoToStatus(errno, "cannot read from tar");
  if (count == 0) ABSL_RETURN_IF_ERROR(Finish());
  return static_cast<size_t>(count);
}

absl::Status TarProcess::Write(std::string_view piece) {
  // It stops reading when it fails, and also at the archive's end, which padding follows.
  return WriteWhole(pipe_.get(), piece, "to tar").ok() ? absl::OkStatus() : Finish();
}

absl::Status TarProcess::Finish() {
  pipe_ = UniqueFd();
  const process::Exit exit = child_.Wait();
  if (exit.ok()) return absl::OkStatus();
  std::string words(1 << 10, '\0');
  words.resize(std::max<ssize_t>(pread(complaints_.get(), words.data(), words.size(), 0), 0));
  return absl::FailedPreconditionError(absl::StrCat(
      "this machine's tar ended with ", exit.ToString(), ": ", absl::StripAsciiWhitespace(words)));
}

StagingFolder::StagingFolder(const fs::path& parent)
    : path_(parent / (".tollbox-" + crypto::RandomUuid())) {}

StagingFolder::~StagingFolder() { RemoveTree(path_); }

absl::Status StagingFolder::Create() {
  if (mkdir(path_.c_str(), S_IRWXU) == 0) return absl::OkStatus();
  return CannotWrite(path_.parent_path() / "", errno);
}

absl::Status MergeFolder(const fs::path& from, const fs::path& to) {
  struct stat source{}, target{};
  if (lstat(from.c_str(), &source) != 0) return CannotWrite(to, errno);
  const bool is_folder = S_ISDIR(source.st_mode);
  if (!is_folder && !S_ISREG(source.st_mode) && !S_ISLNK(source.st_mode)) return absl::OkStatus();
  const bool exists = lstat(to.c_str(), &target) == 0;
  if (exists && is_folder != S_ISDIR(target.st_mode)) {
    return absl::FailedPreconditionError(absl::StrCat(
        to.string(),
        is_folder ? " is a file or a link here, but a folder" : " is a folder here, but not",
        " in the session; move it away, or copy to another place"));
  }
  if (!is_folder) {
    return rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus() : CannotWrite(to, errno);
  }

  if (!exists && mkdir(to.c_str(), S_IRWXU) != 0) return CannotWrite(to, errno);
  ABSL_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, OpenUpFolder(from));
  for (const fs::path& entry : entries) {
    ABSL_RETURN_IF_ERROR(MergeFolder(entry, to / entry.filename()));
  }
  if (exists) return absl::OkStatus();
  const std::array<timespec, 2> times = {source.st_atim, source.st_mtim};
  utimensat(AT_FDCWD, to.c_str(), times.data(), 0);
  chmod(to.c_str(), source.st_mode & ACCESSPERMS);
  return absl::OkStatus();
}

absl::Status WriteWhole(int descriptor, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor, bytes.data(), bytes.size()));
    if (count < 0) return CannotWrite(name, errno);
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

std::string SnapshotDigest(crypto::Sha256Stream& hash) {
  return "sha256:" + absl::BytesToHexString(hash.Finish());
}

absl::Status CheckArchive(const fs::path& archive, const json::Value& receipt,
                          const json::Value& reply) {
  // Another operation's reply may have a member of the same name, which promises nothing.
  const std::string_view operation = receipt["operation"].Text();
  std::string_view promised;
  if (operation == "sandbox_snapshot") promised = reply["digest"].Text();
  if (operation == "sandbox_start") promised = reply["snapshot"]["digest"].Text();
  if (promised.empty()) {
    return absl::InvalidArgumentError(
        "--archive needs the reply to a snapshot, or to a start from one, as `tollbox session "
        "snapshot --save FILE` keeps it");
  }

  const auto unreadable = [&] {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", archive.string(), ": ", std::strerror(errno)));
  };
  const UniqueFd file(open(archive.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return unreadable();
  crypto::Sha256Stream hash;
  std::array<char, 1 << 16> block;
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()))) {
    if (count < 0) return unreadable();
    hash.Add({block.data(), static_cast<size_t>(count)});
  }
  const std::string found = SnapshotDigest(hash);
  if (found == promised) return absl::OkStatus();
  return absl::UnauthenticatedError(absl::StrCat("NOT VERIFIED: the archive's digest is ", found,
                                                 ", but the receipt commits to ", promised));
}

}  // namespace tollbox::cli
