#pragma once

#include <string>

#include "gateway/request/request.h"
#include "gateway/services/enforcer.h"
#include "gateway/services/sandboxes.h"

namespace tollbox::gateway {

// One attempt at a job.
struct Assignment {
  const Request& request;
  std::string job_id;
  // Its number, from 1.
  int attempt = 1;
  // With the payer.
  job::v1::Caller caller;
  // As the outlook had it.
  bool network = false;
  absl::Duration queue_timeout;
  // What acknowledges the payment, once that is captured.
  Headers reply_headers;
  // To be told where the caller's code runs.
  Watch& watch;
};

enum class Readiness {
  kReady,
  // The code will not start, so there is nothing to pay for. Run says why.
  kRejected,
};

inline Problem ResultLost() {
  return MakeProblem(ProblemKind::kGone, "result_lost",
                     "This job may have run, but its result is lost. Check what it did before you "
                     "send it anew.");
}

// What one request's job does, apart from being paid for, authorized and logged. The pipeline calls
// these one at a time, in the order that plan.h gives. A refusal means that there is no outcome,
// and ProblemKind::kGone that there never will be: whatever was paid then goes back.
class Work {
 public:
  virtual ~Work() = default;

  // Before Hold.
  virtual Task<Outlook> Foresee(const Request&) { co_return {}; }
  // Before an offer of payment. It looks for obstacles that Reserve would meet in any case.
  virtual Task<Answer<>> CheckOffer() { co_return {}; }
  // After Hold, when the payer is known. It may change whose policy decides the job.
  virtual Task<Answer<>> Place(const Request&, job::v1::Caller&) { co_return {}; }
  // Sets aside all that Run needs. It is called for every job that pays first.
  virtual Task<Answer<Readiness>> Reserve(const Assignment&) { co_return Readiness::kReady; }
  // Gives that back, if Run is not going to be called. Should this be lost, the reservation lapses.
  virtual Task<> Cancel(const Assignment&) { co_return; }
  virtual Task<Answer<job::v1::Outcome>> Run(const Assignment& assignment) = 0;
  // After Run or Recover.
  virtual operations::SessionFacts session() const { return {}; }

  // Whether a second Run for the same job only finishes the first. Otherwise a job whose effects
  // can be seen is run at most once, and the next two matter.
  virtual bool IsIdempotent() const { return false; }
  // After Run was refused. Say no only if that is certain: the job may then be run again.
  virtual bool MayHaveStarted() const { return true; }
  // Gives the outcome of a job that this attempt or another may have started, and starts nothing.
  virtual Task<Answer<job::v1::Outcome>> Recover(const Assignment&) {
    co_return std::unexpected(ResultLost());
  }
};

}  // namespace tollbox::gateway
