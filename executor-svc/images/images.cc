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

namespace tollbox::executor {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultName = "default";
constexpr absl::Duration kRetryInterval = absl::Minutes(1);

}  // namespace

absl::StatusOr<std::unique_ptr<Images>> Images::Open(const ImageOptions& options) {
  std::unique_ptr<Images> images(new Images());
  const absl::MutexLock filling(images->mutex_);
  const fs::path script = options.prefix / "libexec/provide-image";
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(options.prefix / "share/locks", error)) {
    const fs::path& lock = entry.path();
    std::string_view name = std::string_view(lock.native()).substr(lock.native().rfind('/') + 1);
    if (!absl::ConsumePrefix(&name, "image-") || !absl::ConsumeSuffix(&name, ".lock")) continue;
    images->entries_[std::string(name)] = {.build_command = {script, std::string(name)},
                                           .packages = ReadPackages(lock)};
  }
  for (const auto& [name, packages] : options.listed) {
    Entry& entry = images->entries_[name] = {.build_command = {script, name, options.locks}};
    entry.build_command.insert(entry.build_command.end(), packages.begin(), packages.end());
    entry.built.emplace();
  }
  std::optional<Image>& standard = images->entries_[kDefaultName].image;
  ABSL_ASSIGN_OR_RETURN(Image loaded, Image::Load(options.prefix / "share/images" / kDefaultName));
  const std::string_view hash = absl::StripPrefix(loaded.digest, "sha256:");
  const fs::path snapshot = options.prefix / "share/snapshots" / hash / "node.snapshot";
  loaded.snapshots = fs::canonical(snapshot, error).parent_path();
  images->default_ = &standard.emplace(std::move(loaded));
  images->builder_.emplace([self = images.get()] { return self->BuildNext(); });
  return images;
}

Task<absl::StatusOr<const Image*>> Images::Find(std::string name, absl::Duration patience) {
  if (name.empty()) name = kDefaultName;
  std::optional<Latch> built;
  {
    const absl::MutexLock lock(mutex_);
    const auto found = entries_.find(name);
    if (found == entries_.end()) {
      co_return absl::InvalidArgumentError(
          absl::StrCat("There is no image ", text::Quote(name),
                       ". Use one of: ", absl::StrJoin(std::views::keys(entries_), ", "), "."));
    }
    Entry& entry = found->second;
    if (entry.image) co_return &*entry.image;
    if (!entry.built && clock_.Elapsed() >= entry.retry_at) entry.built.emplace();
    built = entry.built;
  }
  if (builder_) builder_->Wake();
  if (built && !co_await built->WaitFor(patience)) {
    co_return absl::ResourceExhaustedError(
        absl::StrCat("the image ", name, " is still being built"));
  }
  const absl::MutexLock lock(mutex_);
  if (const std::optional<Image>& image = entries_.at(name).image) co_return &*image;
  co_return absl::UnavailableError(
      absl::StrCat("the image ", name, " could not be built: see the executor's log"));
}

absl::Duration Images::BuildNext() {
  absl::ReleasableMutexLock choosing(mutex_);
  const auto next =
      std::ranges::find_if(entries_, [](const auto& one) { return one.second.built.has_value(); });
  if (next == entries_.end() || stop_.stop_requested()) return absl::Hours(1);
  auto& [name, entry] = *next;
  choosing.Release();
  log::Info("preparing an image", {{"image", name}});
  absl::StatusOr<BuiltImage> result = BuildImage(entry.build_command, stop_.get_token());

  absl::ReleasableMutexLock lock(mutex_);
  if (result.ok()) {
    log::Info("an image is ready", {{"image", name}, {"digest", result->image.digest}});
    entry.packages = ReadPackages(result->lock);
    entry.image = std::move(result->image);
  } else {
    log::Error("an image could not be built", {{"image", name}, {"error", result.status()}});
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
    if (entry.image) state.set_digest(entry.image->digest);
    state.mutable_packages()->insert(entry.packages.begin(), entry.packages.end());
  }
}

}  // namespace tollbox::executor
