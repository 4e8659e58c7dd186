#include "executor-svc/images/images.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <ranges>

#include "common/files/files.h"
#include "libs/text/text.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultName = "default";

absl::Status Unusable(const fs::path& folder) {
  return absl::FailedPreconditionError(absl::StrCat("the sandbox image ", folder.string(),
                                                    " is missing or damaged: run scripts/build"));
}

absl::StatusOr<Image> LoadImage(const fs::path& folder) {
  std::error_code error;
  Image image = {.root = fs::canonical(folder / "root", error),
                 .digest = files::Read(folder / "digest").value_or("")};
  absl::StripAsciiWhitespace(&image.digest);
  constexpr std::string_view kPrefix = "sha256:";
  if (error || !image.digest.starts_with(kPrefix) || image.digest.size() != kPrefix.size() + 64) {
    return Unusable(folder);
  }
  const std::string lock = files::Read(folder.parent_path().parent_path() / "locks" /
                                       absl::StrCat("image-", folder.filename().string(), ".lock"))
                               .value_or("");
  for (const std::string_view line : absl::StrSplit(lock, '\n')) {
    const std::vector<std::string> parts = absl::StrSplit(line, absl::ByAnyChar("[=,"));
    if (parts.size() > 2) image.packages[parts[0]] = parts[2];
  }
  return image;
}

}  // namespace

absl::StatusOr<Images> Images::Load(const fs::path& folder) {
  Images images;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    ABSL_ASSIGN_OR_RETURN(images.by_name_[entry.path().filename()], LoadImage(entry.path()));
  }
  if (!images.by_name_.contains(kDefaultName)) return Unusable(folder / kDefaultName);
  return images;
}

absl::StatusOr<const Image*> Images::Find(const std::string& name) const {
  const auto found = by_name_.find(name.empty() ? kDefaultName : name);
  if (found != by_name_.end()) return &found->second;
  return absl::InvalidArgumentError(
      absl::StrCat("There is no image ", text::Quote(name),
                   ". Use one of: ", absl::StrJoin(std::views::keys(by_name_), ", "), "."));
}

}  // namespace tollbox::executor
