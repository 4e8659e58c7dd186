#pragma once

#include <string>

#include "gateway/request/request.h"
#include "gateway/services/enforcer.h"
#include "gateway/services/sandboxes.h"

namespace tollbox::gateway {

// One attempt at a held job.
struct Assignment {
  const Request& request;
  std::string job_id;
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

// What one request's job does, apart from being paid for, authorized and logged. The pipeline takes
// these steps in order, and one at a time. A refusal means that there is no outcome.
class Work {
 public:
  virtual ~Work() = default;

  // Before Hold.
  virtual Task<Outlook> Foresee(const Request&) { co_return {}; }
  // After Hold, when the payer is known. It may change whose policy decides the job.
  virtual Task<Answer<>> Place(const Request&, job::v1::Caller&) { co_return {}; }
  // Sets aside all that Run needs, so that the payment can be captured first. It is skipped
  // otherwise, and when an earlier attempt was paid for.
  virtual Task<Answer<Readiness>> Reserve(const Assignment& assignment) = 0;
  // Gives that back, if the capture fails. Should this be lost, the reservation lapses.
  virtual Task<> Cancel(const Assignment& assignment) = 0;
  virtual Task<Answer<job::v1::Outcome>> Run(const Assignment& assignment) = 0;

  // After Run.
  virtual operations::SessionFacts session() const { return {}; }
};

}  // namespace tollbox::gateway
