#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <map>
#include <optional>
#include <string>

#include "common/async/periodic.h"
#include "common/telemetry/metrics.h"
#include "executor-svc/capacity/slots.h"
#include "executor-svc/jobs/staged_job.h"
#include "executor-svc/telemetry/stopwatch.h"

namespace tollbox::executor {

// All that a job needs in order to run.
struct AdmittedJob {
  // First, so that it is given back only once the sandbox is killed.
  Slots::Lease slot;
  StagedJob staged;
};

// Admitted jobs that wait to be paid for. Thread-safe.
class Reservations {
 public:
  explicit Reservations(telemetry::Gauge& open) : open_(open) {}

  // Gives an id that cannot be guessed. The job is dropped after `ttl`.
  std::string Add(AdmittedJob admitted, absl::Duration ttl);
  // Gives it once, and only for the job that it was staged for. Any other job cancels it.
  std::optional<AdmittedJob> Take(const std::string& id, const job::v1::Job& job);
  // Does not block: the job is dropped soon after, in another thread.
  void Cancel(const std::string& id);

 private:
  struct Entry {
    AdmittedJob admitted;
    absl::Duration lapses_at;
  };

  // Returns the time until it is next needed.
  absl::Duration DropLapsed();

  telemetry::Gauge& open_;
  const Stopwatch clock_;
  absl::Mutex mutex_;
  std::map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  Periodic reaper_{[this] { return DropLapsed(); }};
};

}  // namespace tollbox::executor
