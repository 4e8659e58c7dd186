#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <stop_token>

#include "common/async/task.h"
#include "common/async/worker_pool.h"
#include "executor-svc/egress/fetch.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor::tools {

// Runs the built-in tool that a job's operation names. Their cost is bounded, so they need no
// sandbox and no slot. Safe to call from any thread; it must outlive every call.
//
// A tool that could not do its work gives an outcome, with exit code 1. An error means none ran:
//   InvalidArgument    no such tool, or a URL that the guard refuses as written; fit to show
//   ResourceExhausted  too many calls are waiting
class Toolbox {
 public:
  explicit Toolbox(egress::FetchRules outbound);

  // Refuses what Run would refuse, so that it can be asked before a payment is captured.
  absl::Status Admit(const job::v1::Job& job) const;

  // Does the work on threads of its own.
  Task<absl::StatusOr<job::v1::Outcome>> Run(const job::v1::Job& job, std::stop_token cancelled);

 private:
  absl::StatusOr<job::v1::Outcome> RunHere(const job::v1::Job& job,
                                           const std::stop_token& cancelled) const;

  const egress::FetchRules outbound_;
  std::atomic<int> fetches_ = 0;
  // Apart, so that slow servers hold up no other tool.
  WorkerPool computing_;
  WorkerPool fetching_;
};

}  // namespace tollbox::executor::tools
