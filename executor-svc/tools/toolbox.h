#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <map>
#include <stop_token>
#include <string>

#include "common/async/task.h"
#include "common/async/worker_pool.h"
#include "executor-svc/capacity/slots.h"
#include "executor-svc/egress/fetch.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor::tools {

// Runs the built-in tool that a job's operation names. Their cost is bounded, so they need no
// sandbox. One caller, named by `share`, gets three quarters of its threads and queues at most.
// Safe to call from any thread; it must outlive every call.
//
// A tool that could not do its work gives an outcome, with exit code 1. An error means none ran:
//   InvalidArgument    no such tool, or a URL that the guard refuses as written; fit to show
//   ResourceExhausted  too many calls are waiting
class Toolbox {
 public:
  explicit Toolbox(egress::FetchRules outbound);

  // Refuses what Run would refuse, so that it can be asked before a payment is captured.
  absl::Status Admit(const job::v1::Job& job, const std::string& share = "") const;

  // Does the work on threads of its own, unless it takes only microseconds.
  Task<absl::StatusOr<job::v1::Outcome>> Run(const job::v1::Job& job, std::stop_token cancelled,
                                             std::string share = "");

 private:
  struct Threads {
    Threads(int count, size_t queue);
    telemetry::Gauge busy, queued, memory;
    Slots turns;
    WorkerPool pool;
  };

  void CountFetch(const std::string& share, int change);
  absl::StatusOr<job::v1::Outcome> RunHere(const job::v1::Job& job,
                                           const std::stop_token& cancelled) const;

  const egress::FetchRules outbound_;
  mutable absl::Mutex mutex_;
  // Running or waiting, by share.
  std::map<std::string, int> fetches_ ABSL_GUARDED_BY(mutex_);
  // Apart, so that slow servers hold up no other tool.
  Threads computing_;
  Threads fetching_;
};

}  // namespace tollbox::executor::tools
