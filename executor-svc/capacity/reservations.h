#pragma once

#include <absl/time/time.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "common/async/periodic.h"
#include "common/telemetry/metrics.h"
#include "executor-svc/capacity/slots.h"
#include "executor-svc/runtimes/staged_job.h"
#include "executor-svc/stopwatch.h"

namespace tollbox::executor {

// All that a job needs in order to run. Its destructor blocks.
struct Claim {
  // First, so that it is given back only when the sandbox is gone.
  Slots::Lease slot;
  StagedJob staged;
};

// Claims that wait for their job to be paid for. Thread-safe.
class Reservations {
 public:
  explicit Reservations(telemetry::Gauge& open) : open_(open) {}

  // Gives an id that cannot be guessed. The claim is dropped after `ttl`.
  std::string Add(Claim claim, absl::Duration ttl);
  // Gives the claim once, and only for the job that it was staged for. Any other job cancels it.
  std::optional<Claim> Take(const std::string& id, const job::v1::Job& job);
  // Does not block: the claim is dropped soon after, in another thread.
  void Cancel(const std::string& id);

 private:
  struct Entry {
    Claim claim;
    absl::Duration lapses_at;
  };

  // Returns the time until it is next needed.
  absl::Duration DropLapsed();

  telemetry::Gauge& open_;
  const Stopwatch clock_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  Periodic reaper_{[this] { return DropLapsed(); }};
};

}  // namespace tollbox::executor
