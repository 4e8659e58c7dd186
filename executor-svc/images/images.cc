#include "executor-svc/images/images.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <ranges>

#include "common/telemetry/log.h"
#include "executor-svc/images/image_build.h"
#include "libs/text/text.h"
#include "operations/sandbox/image_parts.h"

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultName = "default";
constexpr const char* kBuildScript = "libexec/provide-image";
constexpr absl::Duration kRetryInterval = absl::Minutes(1);

absl::StatusOr<Image> Provide(const std::string& name, std::vector<std::string> command,
                              const std::stop_token& stop,
                              absl::FunctionRef<void(std::string_view)> report) {
  ABSL_ASSIGN_OR_RETURN(const fs::path folder, BuildImage(std::move(command), stop, report));
  return Image::Load(name, folder);
}

}  // namespace

void Images::Entry::Enqueue() {
  if (image || built) return;
  built.emplace();
  progress = "Waiting for its turn";
  problem.clear();
}

absl::StatusOr<std::unique_ptr<Images>> Images::Open(const ImageOptions& options) {
  std::unique_ptr<Images> images(new Images());
  const absl::MutexLock filling(images->mutex_);
  // In this order, since each replaces any of the same name.
  images->AddShipped(options);
  ABSL_RETURN_IF_ERROR(images->AddBuilt(options.prefix));
  images->AddListed(options);
  if (options.search_cache) images->SearchCache();
  for (auto& [name, entry] : images->entries_) {
    if (options.build_at_start && options.listed.contains(name)) entry.Enqueue();
  }
  images->builder_.emplace([self = images.get()] { return self->BuildNext(); });
  return images;
}

void Images::AddShipped(const ImageOptions& options) {
  const fs::path folder = options.prefix / "share/locks";
  std::error_code error;
  for (const auto& file : fs::directory_iterator(folder, error)) {
    const fs::path& path = file.path();
    const std::string stem = path.stem();
    if (!stem.starts_with("image-") || (path.extension() != ".lock" && path.extension() != ".sh"))
      continue;
    const std::string name(absl::StripPrefix(stem, "image-"));
    entries_[name] = {.build_command = {options.prefix / kBuildScript, name},
                      .packages = ReadPackages(folder / absl::StrCat(stem, ".lock"))};
  }
}

absl::Status Images::AddBuilt(const fs::path& prefix) {
  const fs::path folder = prefix / "share/images";
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    ABSL_ASSIGN_OR_RETURN(entries_[name].image, Image::Load(name, entry.path()));
  }
  std::optional<Image>& standard = entries_[kDefaultName].image;
  if (!standard) return Image::Load(kDefaultName, folder / kDefaultName).status();
  const std::string_view hash = absl::StripPrefix(standard->digest, "sha256:");
  const fs::path snapshot = prefix / "share/snapshots" / hash / "node.snapshot";
  standard->snapshots = fs::canonical(snapshot, error).parent_path();
  default_ = &*standard;
  return absl::OkStatus();
}

void Images::AddListed(const ImageOptions& options) {
  for (const auto& [name, words] : options.listed) {
    Entry& entry =
        entries_[name] = {.build_command = {options.prefix / kBuildScript, name, options.locks}};
    entry.build_command.insert(entry.build_command.end(), words.begin(), words.end());
  }
}

void Images::SearchCache() {
  for (auto& [name, entry] : entries_) {
    if (entry.image) continue;
    std::vector<std::string> command = entry.build_command;
    command.insert(command.begin() + 1, "--if-built");
    absl::StatusOr<Image> found = Provide(name, std::move(command), {}, [](std::string_view) {});
    if (found.ok()) entry.image = *std::move(found);
  }
}

absl::StatusOr<Images::Entry*> Images::Named(const std::string& name) {
  if (const auto found = entries_.find(name); found != entries_.end()) return &found->second;
  return absl::InvalidArgumentError(
      absl::StrCat("There is no image ", text::Quote(name),
                   ". Use one of: ", absl::StrJoin(std::views::keys(entries_), ", "), "."));
}

Task<absl::StatusOr<const Image*>> Images::Find(std::string name, absl::Duration patience) {
  if (name.empty()) name = kDefaultName;
  std::optional<Latch> built;
  {
    const absl::MutexLock lock(mutex_);
    CO_ASSIGN_OR_RETURN(Entry * entry, Named(name));
    if (entry->image) co_return &*entry->image;
    if (clock_.Elapsed() >= entry->retry_at) entry->Enqueue();
    built = entry->built;
  }
  if (builder_) builder_->Wake();
  if (built) co_await built->WaitFor(patience);
  const absl::MutexLock lock(mutex_);
  const Entry& entry = entries_.at(name);
  if (entry.image) co_return &*entry.image;
  co_return entry.built ? operations::ImageBuilding(name, entry.progress)
                        : operations::ImageFailed(name);
}

absl::Status Images::Build(const std::string& name) {
  const absl::MutexLock lock(mutex_);
  ABSL_ASSIGN_OR_RETURN(Entry * entry, Named(name));
  entry->Enqueue();
  if (builder_) builder_->Wake();
  return absl::OkStatus();
}

absl::Duration Images::BuildNext() {
  absl::ReleasableMutexLock choosing(mutex_);
  const auto next =
      std::ranges::find_if(entries_, [](const auto& one) { return one.second.built.has_value(); });
  if (next == entries_.end() || stop_.stop_requested()) return absl::Hours(1);
  const std::string& name = next->first;
  Entry& entry = next->second;
  choosing.Release();
  log::Info("preparing an image", {{"image", name}});
  absl::StatusOr<Image> result =
      Provide(name, entry.build_command, stop_.get_token(), [&](std::string_view step) {
        const absl::MutexLock reporting(mutex_);
        entry.progress = step;
      });

  absl::ReleasableMutexLock lock(mutex_);
  if (result.ok()) {
    log::Info("an image is ready", {{"image", name}, {"digest", result->digest}});
    entry.image = *std::move(result);
  } else if (!stop_.stop_requested()) {
    log::Error("an image could not be built", {{"image", name}, {"error", result.status()}});
    entry.problem = result.status().message();
    entry.retry_at = clock_.Elapsed() + kRetryInterval;
  }
  const std::optional<Latch> built = std::exchange(entry.built, std::nullopt);
  lock.Release();
  if (built) built->Set();
  return absl::ZeroDuration();
}

void Images::Describe(v1::DescribeSandboxesResponse& offer) const {
  const absl::MutexLock lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    v1::ImageState& state = *offer.add_images();
    state.set_name(name);
    const Image::Table& packages = entry.image ? entry.image->packages : entry.packages;
    state.mutable_packages()->insert(packages.begin(), packages.end());
    if (entry.image) {
      state.set_stage(v1::IMAGE_STAGE_READY);
      state.set_digest(entry.image->digest);
      for (const auto& part : entry.image->parts) state.add_parts(part.first);
    } else if (entry.built) {
      state.set_stage(v1::IMAGE_STAGE_BUILDING);
      state.set_progress(entry.progress);
    } else {
      state.set_stage(entry.problem.empty() ? v1::IMAGE_STAGE_ABSENT : v1::IMAGE_STAGE_FAILED);
      state.set_problem(entry.problem);
    }
  }
}

}  // namespace tollbox::executor
