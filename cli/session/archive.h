#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/files/unique_fd.h"
#include "common/process/child.h"
#include "libs/crypto/crypto.h"
#include "libs/json/value.h"

// Tar archives on this machine, a piece at a time. The `tar` on the PATH makes and reads them.
namespace tollbox::cli {

// A running `tar`, with a pipe to or from it.
class TarProcess {
 public:
  // To be read: an archive of what the folder holds.
  static absl::StatusOr<TarProcess> Pack(const std::filesystem::path& folder);
  // To be written to. REQUIRES: the folder is empty, so that no link leads out of it.
  static absl::StatusOr<TarProcess> Unpack(const std::filesystem::path& folder);

  // Gives 0 only at the end of a whole archive.
  absl::StatusOr<size_t> Read(std::span<char> buffer);
  // REQUIRES: SIGPIPE is ignored.
  absl::Status Write(std::string_view piece);
  // Closes the pipe and waits. An error has tar's own words.
  absl::Status Finish();

 private:
  TarProcess(process::Child child, UniqueFd pipe, UniqueFd complaints)
      : child_(std::move(child)), pipe_(std::move(pipe)), complaints_(std::move(complaints)) {}
  static absl::StatusOr<TarProcess> Start(const std::filesystem::path& folder, bool packs);

  process::Child child_;
  UniqueFd pipe_;
  UniqueFd complaints_;
};

// A private folder inside `parent`, in which a download waits until it is whole. It is removed
// afterwards, with whatever it still holds.
class StagingFolder {
 public:
  explicit StagingFolder(const std::filesystem::path& parent);
  StagingFolder(const StagingFolder&) = delete;
  ~StagingFolder();

  absl::Status Create();
  // A place in it, where nothing is yet.
  std::filesystem::path content() const { return path_ / "content"; }

 private:
  const std::filesystem::path path_;
};

// Moves what `from` holds into `to`, which is made if need be. Files and links replace those of the
// same name. It follows no link on either side, so a stranger's files land nowhere else, and it
// leaves out devices and the like. FailedPrecondition: a folder and something else share a name.
absl::Status MergeFolder(const std::filesystem::path& from, const std::filesystem::path& to);

absl::Status WriteWhole(int descriptor, std::string_view bytes, std::string_view name);

// "sha256:" and 64 hex digits, as a snapshot's `digest` is written.
std::string SnapshotDigest(crypto::Sha256Stream& hash);

// Checks a tar against the digest in the reply to a snapshot, or to a start from one.
// REQUIRES: the reply is null, or is proved to match the receipt.
absl::Status CheckArchive(const std::filesystem::path& archive, const json::Value& receipt,
                          const json::Value& reply);

}  // namespace tollbox::cli
