#include "executor-svc/images/image.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <ranges>
#include <vector>

#include "common/files/files.h"
#include "executor-svc/guest/protocol.h"
#include "operations/sandbox/image_parts.h"

namespace tollbox::executor {

namespace fs = std::filesystem;

namespace {

// A later entry overrides an earlier one.
Image::Table ReadTable(const fs::path& file, char after_entry, char after_name) {
  const std::string text = files::Read(file).value_or("");
  Image::Table table;
  for (const std::string_view entry : absl::StrSplit(text, after_entry, absl::SkipEmpty())) {
    const std::pair<std::string, std::string> pair =
        absl::StrSplit(entry, absl::MaxSplits(after_name, 1));
    table[pair.first] = pair.second;
  }
  return table;
}

}  // namespace

absl::StatusOr<Image> Image::Load(std::string name, const fs::path& folder) {
  std::error_code error;
  const absl::StatusOr<std::string> workdir = files::Read(folder / "workdir");
  Image image = {.name = std::move(name),
                 .root = fs::canonical(folder / "root", error),
                 .digest = files::Read(folder / "digest").value_or(""),
                 .is_oci = workdir.ok(),
                 .workdir = workdir.value_or(guest::kWorkspace),
                 .environment = ReadTable(folder / "environment", '\0', '='),
                 .packages = ReadTable(folder / "packages", '\n', ' '),
                 .parts = ReadTable(folder / "parts", '\n', ' ')};
  absl::StripAsciiWhitespace(&image.digest);
  constexpr std::string_view kPrefix = "sha256:";
  if (error || !image.digest.starts_with(kPrefix) || image.digest.size() != kPrefix.size() + 64 ||
      !image.parts.contains("shell")) {
    return absl::FailedPreconditionError(absl::StrCat("the sandbox image ", folder.string(),
                                                      " is missing or damaged: run scripts/build"));
  }
  // Any other has the default image's Python.
  if (!image.is_oci && image.parts.contains("python3"))
    image.parts.emplace("python>=3.11", image.parts.at("python3"));
  return image;
}

absl::Status Image::CheckParts(const job::v1::Command& command) const {
  const auto names = std::views::keys(parts);
  return operations::CheckImageParts(name, {names.begin(), names.end()}, command);
}

Image::Table ReadPackages(const fs::path& lock) {
  const std::string text = files::Read(lock).value_or("");
  Image::Table packages;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    // NAME[version=VERSION,build=...]
    const std::vector<std::string> parts = absl::StrSplit(line, absl::ByAnyChar("[=,"));
    if (parts.size() > 2) packages[parts[0]] = parts[2];
  }
  return packages;
}

}  // namespace tollbox::executor
