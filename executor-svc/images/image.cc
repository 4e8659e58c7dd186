#include "executor-svc/images/image.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <vector>

#include "common/files/files.h"

namespace tollbox::executor {

namespace fs = std::filesystem;

absl::StatusOr<Image> Image::Load(const fs::path& folder) {
  std::error_code error;
  Image image = {.root = fs::canonical(folder / "root", error),
                 .digest = files::Read(folder / "digest").value_or("")};
  absl::StripAsciiWhitespace(&image.digest);
  constexpr std::string_view kPrefix = "sha256:";
  if (error || !image.digest.starts_with(kPrefix) || image.digest.size() != kPrefix.size() + 64) {
    return absl::FailedPreconditionError(absl::StrCat("the sandbox image ", folder.string(),
                                                      " is missing or damaged: run scripts/build"));
  }
  return image;
}

std::map<std::string, std::string> ReadPackages(const fs::path& lock) {
  const std::string text = files::Read(lock).value_or("");
  std::map<std::string, std::string> packages;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    // NAME[version=VERSION,build=...]
    const std::vector<std::string> parts = absl::StrSplit(line, absl::ByAnyChar("[=,"));
    if (parts.size() > 2) packages[parts[0]] = parts[2];
  }
  return packages;
}

}  // namespace tollbox::executor
