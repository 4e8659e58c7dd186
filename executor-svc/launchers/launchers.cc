#include "executor-svc/launchers/launchers.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/telemetry/log.h"

namespace tollbox::executor {
namespace {

// For a broken launcher that the executor can serve without.
constexpr absl::Duration kRetryInterval = absl::Seconds(5);
// No job is refused while the zygote is broken, and each try starts Python.
constexpr absl::Duration kZygoteRetryInterval = absl::Minutes(1);

}  // namespace

Launchers::Launchers(std::vector<std::unique_ptr<Launcher>> launchers) {
  for (auto& launcher : launchers) entries_.push_back({.launcher = std::move(launcher)});
}

bool Launchers::Has(std::string_view name) const {
  return std::ranges::any_of(entries_,
                             [&](const Entry& entry) { return entry.launcher->name() == name; });
}

absl::StatusOr<Launcher*> Launchers::Find(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  for (const Entry& entry : entries_) {
    if (entry.launcher->name() != name) continue;
    if (!entry.health.ok()) return absl::UnavailableError(entry.health.message());
    return entry.launcher.get();
  }
  return absl::UnavailableError(
      absl::StrCat("This executor does not use the ", name, " launcher. See executor.launcher."));
}

void Launchers::Suspect(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : entries_) {
    if (entry.launcher->name() == name && entry.health.ok()) entry.next_probe_at = {};
  }
}

bool Launchers::TakeTurn(Entry& entry) {
  const std::scoped_lock lock(mutex_);
  if (clock_.Elapsed() < entry.next_probe_at) return false;
  entry.next_probe_at = absl::InfiniteDuration();
  return true;
}

absl::Status Launchers::Check(const std::function<absl::Status(Launcher&)>& probe) {
  for (Entry& entry : entries_) {
    if (!TakeTurn(entry)) continue;
    const absl::Status health = probe(*entry.launcher);
    const std::scoped_lock lock(mutex_);
    const bool zygote = entry.launcher->name() == kZygote;
    if (entry.health.ok() && !health.ok()) {
      log::Error(zygote ? "the zygote does not work, so the Python route starts Python for each job"
                        : "a launcher does not work, so its jobs are refused",
                 {{"launcher", entry.launcher->name()}, {"cause", health.message()}});
    }
    entry.health = health;
    if (health.ok()) continue;
    const bool needed = &entry == &entries_.front();
    const absl::Duration pause = zygote ? kZygoteRetryInterval : kRetryInterval;
    entry.next_probe_at = needed ? absl::ZeroDuration() : clock_.Elapsed() + pause;
  }
  return Find(preferred().name()).status();
}

}  // namespace tollbox::executor
