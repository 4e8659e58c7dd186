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

Launchers::Launchers(std::vector<std::unique_ptr<Launcher>> launchers)
    : launchers_(std::move(launchers)) {
  for (const auto& launcher : launchers_) states_[launcher->name()] = {};
}

absl::StatusOr<Launcher*> Launchers::Find(std::string_view name) const {
  const auto found = std::ranges::find(launchers_, name, &Launcher::name);
  if (found == launchers_.end()) {
    return absl::UnavailableError(
        absl::StrCat("This executor does not use the ", name, " launcher. See executor.launcher."));
  }
  const absl::MutexLock lock(mutex_);
  const absl::Status& health = states_.at(name).health;
  if (!health.ok()) return absl::UnavailableError(health.message());
  return found->get();
}

void Launchers::Suspect(std::string_view name) {
  const absl::MutexLock lock(mutex_);
  const auto found = states_.find(name);
  if (found != states_.end() && found->second.health.ok()) found->second.next_probe_at = {};
}

bool Launchers::TakeTurn(std::string_view name) {
  const absl::MutexLock lock(mutex_);
  State& state = states_.at(name);
  if (clock_.Elapsed() < state.next_probe_at) return false;
  state.next_probe_at = absl::InfiniteDuration();
  return true;
}

absl::Status Launchers::Check(const std::function<absl::Status(Launcher&)>& probe) {
  for (const auto& launcher : launchers_) {
    if (!TakeTurn(launcher->name())) continue;
    const absl::Status health = probe(*launcher);
    const absl::MutexLock lock(mutex_);
    State& state = states_.at(launcher->name());
    const bool zygote = launcher->name() == kZygote;
    if (state.health.ok() && !health.ok()) {
      log::Error(zygote ? "the zygote does not work, so the Python route starts Python for each job"
                        : "a launcher does not work, so its jobs are refused",
                 {{"launcher", launcher->name()}, {"cause", health.message()}});
    }
    state.health = health;
    if (health.ok()) continue;
    const bool needed = launcher == launchers_.front();
    const absl::Duration pause = zygote ? kZygoteRetryInterval : kRetryInterval;
    state.next_probe_at = needed ? absl::ZeroDuration() : clock_.Elapsed() + pause;
  }
  return Find(preferred().name()).status();
}

}  // namespace tollbox::executor
