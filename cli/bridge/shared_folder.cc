#include "cli/bridge/shared_folder.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "common/files/files.h"
#include "libs/crypto/crypto.h"
#include "libs/text/text.h"

namespace tollbox::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kNoLinks = O_NOFOLLOW | O_CLOEXEC;
constexpr size_t kMaxNamesShown = 50;

absl::Status Failure(std::string_view file) {
  const int error = errno;
  const std::string cause = error == ELOOP || error == ENOTDIR
                                ? "it leads through a link, or through what is no folder"
                                : std::generic_category().message(error);
  return absl::InvalidArgumentError(absl::StrCat(text::Quote(file), " cannot be used: ", cause));
}

// Reaches what is open already, whatever has become of its name.
fs::path PathOf(const UniqueFd& opened) { return absl::StrCat("/proc/self/fd/", opened.get()); }

std::string NamesIn(const UniqueFd& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(PathOf(folder), error);
       entry != fs::directory_iterator() && names.size() < kMaxNamesShown; entry.increment(error)) {
    names.insert(entry->path().filename().string() + (entry->is_directory(error) ? "/" : ""));
  }
  return names.empty() ? "nothing" : absl::StrJoin(names, ", ");
}

}  // namespace

absl::StatusOr<SharedFolder> SharedFolder::Open(const fs::path& folder) {
  UniqueFd root(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!root.valid()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--share must name a folder, and ", folder.string(), " is none"));
  }
  std::error_code error;
  return SharedFolder(fs::canonical(folder, error), std::move(root));
}

absl::StatusOr<SharedFolder::Place> SharedFolder::Reach(std::string_view file,
                                                        bool make_folders) const {
  const std::string_view inside = absl::StripPrefix(file, path_.string() + "/");
  std::vector<std::string> parts = absl::StrSplit(inside, '/', absl::SkipEmpty());
  if (parts.empty() || inside.starts_with('/') || inside.contains('\0') ||
      std::ranges::contains(parts, "..")) {
    return absl::InvalidArgumentError(
        absl::StrCat(text::Quote(file), " must be a path inside ", path_.string()));
  }
  Place place{UniqueFd(openat(root_.get(), ".", O_DIRECTORY | kNoLinks)), std::move(parts.back())};
  parts.pop_back();
  for (const std::string& part : parts) {
    if (make_folders) mkdirat(place.folder.get(), part.c_str(), 0777);
    UniqueFd next(openat(place.folder.get(), part.c_str(), O_DIRECTORY | kNoLinks));
    if (!next.valid()) return Failure(file);
    place.folder = std::move(next);
  }
  return place;
}

absl::StatusOr<std::string> SharedFolder::Read(std::string_view file) const {
  ABSL_ASSIGN_OR_RETURN(const Place place, Reach(file, /*make_folders=*/false));
  const UniqueFd opened(openat(place.folder.get(), place.name.c_str(), O_NONBLOCK | kNoLinks));
  if (!opened.valid() && errno == ENOENT) {
    return absl::InvalidArgumentError(absl::StrCat("there is no ", text::Quote(file),
                                                   "; its folder holds ", NamesIn(place.folder)));
  }
  struct stat about{};
  if (!opened.valid() || fstat(opened.get(), &about) != 0) return Failure(file);
  if (S_ISDIR(about.st_mode)) {
    return absl::InvalidArgumentError(
        absl::StrCat(text::Quote(file), " is a folder, which holds ", NamesIn(opened)));
  }
  if (!S_ISREG(about.st_mode) || std::cmp_greater(about.st_size, kMaxFileBytes)) {
    return absl::InvalidArgumentError(
        absl::StrCat(text::Quote(file), " must be an ordinary file of at most 256 MiB"));
  }
  return files::Read(PathOf(opened));
}

absl::Status SharedFolder::Write(std::string_view file, std::string_view content,
                                 bool overwrite) const {
  ABSL_ASSIGN_OR_RETURN(const Place place, Reach(file, /*make_folders=*/true));
  const int folder = place.folder.get();
  const std::string draft = ".tollbox-" + crypto::RandomUuid();
  const UniqueFd opened(
      openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | kNoLinks, 0666));
  if (!opened.valid()) return Failure(file);
  const absl::Cleanup discard = [&] { unlinkat(folder, draft.c_str(), 0); };
  while (!content.empty()) {
    const ssize_t written = write(opened.get(), content.data(), content.size());
    if (written < 0) return Failure(file);
    content.remove_prefix(written);
  }
  const int flags = overwrite ? 0 : RENAME_NOREPLACE;
  if (renameat2(folder, draft.c_str(), folder, place.name.c_str(), flags) == 0) {
    return absl::OkStatus();
  }
  if (errno != EEXIST) return Failure(file);
  return absl::InvalidArgumentError(absl::StrCat(
      text::Quote(file), " exists already; choose another name, or set overwrite to true"));
}

}  // namespace tollbox::cli
