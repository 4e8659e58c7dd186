#include "cli/run/inputs.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "common/files/unique_fd.h"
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

}  // namespace tollbox::cli
