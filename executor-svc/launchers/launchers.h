#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "executor-svc/launchers/launcher.h"
#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor {

// The executor's launchers, and whether each works. Thread-safe.
class Launchers {
 public:
  // The first is the default.
  explicit Launchers(std::vector<std::unique_ptr<Launcher>> launchers);

  Launcher& preferred() const { return *launchers_.front(); }
  // Whether or not they work.
  const std::vector<std::unique_ptr<Launcher>>& all() const { return launchers_; }
  // Unavailable, with the cure: there is none of that name, or it failed its last probe.
  absl::StatusOr<Launcher*> Find(std::string_view name) const;

  // After a fault, asks for another probe.
  void Suspect(std::string_view name);
  // Probes those that are new, suspect or broken, and gives the default one's health. Blocks.
  // For one thread at a time.
  absl::Status Check(const std::function<absl::Status(Launcher&)>& probe);

 private:
  struct State {
    absl::Status health;
    absl::Duration next_probe_at;
  };

  bool TakeTurn(std::string_view name);

  const std::vector<std::unique_ptr<Launcher>> launchers_;
  const Stopwatch clock_;
  mutable absl::Mutex mutex_;
  std::map<std::string_view, State> states_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::executor
