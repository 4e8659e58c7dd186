#include "cli/run/workspace.h"

#include <absl/status/status_macros.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "common/files/files.h"
#include "common/files/unique_fd.h"
#include "libs/crypto/crypto.h"
#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

// What one request may carry.
constexpr size_t kMaxBytes = 1 << 20;
constexpr size_t kMaxFiles = 32;

absl::Status Unreadable(std::string_view name, int error) {
  return absl::InvalidArgumentError(absl::StrCat("cannot read ", name, ": ", std::strerror(error)));
}

fs::path PlaceOf(const fs::path& source) {
  std::error_code error;
  const fs::path here = fs::current_path(error);
  fs::path whole = (here / source).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  const fs::path below = whole.lexically_relative(here);
  return below.empty() || *below.begin() == ".." ? whole.filename() : below;
}

bool IsLeftOut(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  std::error_code error;
  return name.starts_with('.') || name == "__pycache__" || entry.is_symlink(error) ||
         entry.is_other(error);
}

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

absl::StatusOr<std::string> Inputs::Add(const fs::path& source) {
  const fs::path place = PlaceOf(source);
  std::error_code error;
  ABSL_RETURN_IF_ERROR(fs::is_directory(source, error) ? AddFolder(source, place)
                                                       : AddFile(source, place));
  return place.string();
}

absl::Status Inputs::AddStandardInput(int descriptor) {
  ABSL_ASSIGN_OR_RETURN(standard_input_, Read(descriptor, "standard input"));
  bytes_ += standard_input_.size();
  return absl::OkStatus();
}

absl::Status Inputs::AddFolder(const fs::path& source, const fs::path& place) {
  std::error_code error;
  for (fs::directory_iterator entry(source, error), end; entry != end; entry.increment(error)) {
    if (IsLeftOut(*entry)) continue;
    const fs::path inner = (place / entry->path().filename()).lexically_normal();
    ABSL_RETURN_IF_ERROR(entry->is_directory(error) ? AddFolder(entry->path(), inner)
                                                    : AddFile(entry->path(), inner));
  }
  return error ? Unreadable(source.string(), error.value()) : absl::OkStatus();
}

absl::Status Inputs::AddFile(const fs::path& source, const fs::path& place) {
  if (!text::IsValidUtf8(place.native())) {
    return absl::InvalidArgumentError("a file's name must be UTF-8, unlike " + source.string());
  }
  const UniqueFd file(open(source.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return Unreadable(source.string(), errno);
  // A script may be named, and also lie in a folder that is.
  const auto [entry, is_new] = files_.try_emplace(place.string());
  bytes_ -= entry->second.size();
  ABSL_ASSIGN_OR_RETURN(std::string content, Read(file.get(), source.string()));
  if (!is_new && content != entry->second) {
    return absl::InvalidArgumentError(absl::StrCat("two different files would be ", place.string(),
                                                   " in the sandbox; rename one"));
  }
  bytes_ += content.size();
  entry->second = std::move(content);
  if (files_.size() <= kMaxFiles) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "a job takes at most ", kMaxFiles, " files; send a tar archive, and unpack it in the job"));
}

absl::StatusOr<std::string> Inputs::Read(int descriptor, std::string_view name) const {
  std::string content;
  std::array<char, 1 << 16> block;
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, block.data(), block.size()))) {
    if (count < 0) return Unreadable(name, errno);
    content.append(block.data(), count);
    if (bytes_ + content.size() <= kMaxBytes) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "with ", name, " the job's input passes 1 MiB; compress it, or use a session"));
  }
  return content;
}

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
