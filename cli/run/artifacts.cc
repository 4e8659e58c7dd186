#include "cli/run/artifacts.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/files/files.h"
#include "libs/crypto/crypto.h"
#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

absl::Status InTheWay(const fs::path& path, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(path.lexically_normal().string(), " ", why));
}

// The folder itself may be a link: the user chose it.
absl::Status CheckWritable(fs::path folder) {
  std::error_code error;
  while (!fs::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
  if (folder.empty()) folder = ".";
  if (fs::is_directory(folder, error) && access(folder.c_str(), W_OK | X_OK) == 0) {
    return absl::OkStatus();
  }
  return InTheWay(folder, "is not a folder that you may write to; give another --out");
}

mode_t OrdinaryMode() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

}  // namespace

absl::StatusOr<Artifacts> Artifacts::Plan(const std::vector<std::string>& paths,
                                          const fs::path& folder, bool replace) {
  Artifacts artifacts;
  artifacts.folder_ = folder;
  artifacts.replace_ = replace;
  for (const std::string& given : paths) {
    const fs::path path = fs::path(absl::StripPrefix(given, "/workspace/")).lexically_normal();
    if (path.is_absolute() || !path.has_filename() || path == "." || *path.begin() == "..") {
      return absl::InvalidArgumentError(absl::StrCat(
          "--artifact must name a file below the job's /workspace, not ", text::Quote(given)));
    }
    ABSL_RETURN_IF_ERROR(artifacts.CheckPlace(path));
    artifacts.paths_.push_back(path);
  }
  return artifacts;
}

absl::StatusOr<fs::path> Artifacts::Save(const json::Value& artifact) const {
  const std::string_view path = artifact["path"].Text();
  if (!std::ranges::contains(paths_, path)) {
    return absl::DataLossError(
        absl::StrCat("the gateway sent ", text::Quote(path), ", which was not asked for"));
  }
  std::string content;
  if (!absl::Base64Unescape(artifact["contentBase64"].Text(), &content) ||
      absl::BytesToHexString(crypto::Sha256({content})) != artifact["sha256"].Text()) {
    return absl::DataLossError(absl::StrCat(path, " does not have the digest that came with it"));
  }
  ABSL_RETURN_IF_ERROR(CheckPlace(path));
  const fs::path file = folder_ / path;
  // A failure here shows in the next step.
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  ABSL_RETURN_IF_ERROR(files::WriteAtomically(file, content, OrdinaryMode()));
  return file.lexically_normal();
}

absl::Status Artifacts::CheckPlace(const fs::path& path) const {
  std::error_code error;
  fs::path place = folder_;
  for (const fs::path& part : path) {
    place /= part;
    if (fs::is_symlink(place, error)) return InTheWay(place, "is a link, which is never followed");
  }
  if (fs::exists(place, error)) {
    if (!fs::is_regular_file(place, error)) return InTheWay(place, "is not an ordinary file");
    if (!replace_) return InTheWay(place, "exists; give --force to replace it, or another --out");
  }
  return CheckWritable(place.parent_path());
}

}  // namespace tollbox::cli
