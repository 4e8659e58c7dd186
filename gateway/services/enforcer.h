#pragma once

#include <absl/synchronization/mutex.h>

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/async/periodic.h"
#include "common/async/task.h"
#include "gateway/services/services.h"

namespace tollbox::gateway {

// An authorized job that has no outcome yet, as the enforcer sees it. Thread-safe.
class Watch {
 public:
  Watch(std::string job_id, job::v1::Caller caller, std::string operation)
      : job_id_(std::move(job_id)), caller_(std::move(caller)), operation_(std::move(operation)) {}

  // Says where its code can be stopped.
  void RunsAt(Service executor);
  // Refuses once the operator has stopped its caller or its operation.
  Answer<> Check() const;

 private:
  friend class Enforcer;
  Task<> Obey(std::optional<Problem> refusal, bool kill, absl::Duration patience);

  const std::string job_id_;
  const job::v1::Caller caller_;
  const std::string operation_;
  mutable absl::Mutex mutex_;
  std::optional<Service> executor_ ABSL_GUARDED_BY(mutex_);
  std::optional<Problem> refusal_ ABSL_GUARDED_BY(mutex_);
};

// Carries out blocks, pauses and revocations on work that is already under way. Every second it
// asks iam-svc about this gateway's jobs. What it cannot stop in one round, it tries again in the
// next. Thread-safe.
class Enforcer {
 public:
  explicit Enforcer(const Services& services) : services_(services) {}

  // The job is watched for as long as the result is kept.
  std::shared_ptr<Watch> Begin(std::string job_id, job::v1::Caller caller, std::string operation);

  // The refusal for a paused operation, as of the last round. It only keeps an offer from being
  // made: iam-svc decides each job.
  std::optional<Problem> Paused(const std::string& operation) const;
  // Asks iam-svc now whether a block, a pause or a revocation refuses this call.
  Task<Answer<>> Screen(job::v1::Caller caller, std::string operation) const;

  // Makes a round now.
  Task<absl::Status> Patrol(absl::Duration patience = kCallTimeout);

 private:
  absl::Duration MakeRound();
  std::vector<std::shared_ptr<Watch>> Watched();

  const Services& services_;
  mutable absl::Mutex mutex_;
  std::vector<std::weak_ptr<Watch>> watches_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Problem> paused_ ABSL_GUARDED_BY(mutex_);
  // Rounds may overlap, and an older one must not undo a newer one's news.
  std::atomic<int64_t> rounds_begun_ = 0;
  int64_t newest_round_heard_ ABSL_GUARDED_BY(mutex_) = 0;
  // For the thread below. Until iam-svc first answers it may be starting, which is no news.
  bool failing_ = true;
  Periodic rounds_{[this] { return MakeRound(); }};
};

}  // namespace tollbox::gateway
