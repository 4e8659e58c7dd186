#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/async/scope.h"
#include "gateway/pipeline/lease.h"
#include "gateway/pipeline/metrics.h"
#include "gateway/pipeline/plan.h"
#include "gateway/pipeline/refusals/refusal_log.h"
#include "gateway/pipeline/work.h"
#include "tollbox/ledger/v1/ledger.pb.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::gateway {

// A hold for a free job that payment-svc is not told of.
payment::v1::Held UnclaimedHold(std::string job_id, std::string_view protocol);

// Takes a held job from the stage that it had reached to a reply, by the steps that plan.h names.
// Each step does its one thing and records the new stage. None decides what comes next.
class Attempt {
 public:
  // What all attempts share.
  struct Shared {
    const Settings& settings;
    const Services& services;
    Scope& scope;
    PipelineMetrics& metrics;
    RefusalLog& refusals;
  };

  Attempt(const Shared& shared, const Request& request, Work& work, Outlook outlook,
          const payment::v1::Purchase& purchase, payment::v1::Held held);

  // A reply carries the hold's lease. After a refusal, the hold has been released.
  Task<Answer<Reply>> Finish();

 private:
  Task<Answer<>> Take(Step step);
  Task<Answer<>> Recall();
  Task<Answer<>> Admit();
  Task<Answer<>> Authorize();
  Task<Answer<>> Reserve();
  Task<Answer<>> Capture();
  Task<Answer<>> MarkStarted();
  Task<Answer<>> Run();
  Task<Answer<>> Recover();
  Task<Answer<>> Waive();
  Task<Answer<>> Append();
  Task<Answer<Reply>> Deliver();

  // Gives back what the attempt has taken, and says what the caller must hear.
  Task<Problem> Abandon(Problem cause);
  Task<Problem> Refund(Ending ending, Problem cause) const;
  Task<> CancelAuthorization() const;

  Task<Answer<>> ReserveOutput();
  Assignment Assign();
  absl::Duration QueueTimeout() const;
  void KeepOutcome(job::v1::Outcome outcome);
  Answer<> KeepResult(ledger::v1::StoredJob stored, Progress progress);
  Headers ReplyHeaders() const;
  const std::string& job_id() const { return held_.attempt().job_id(); }

  const Shared shared_;
  const Services& services_ = shared_.services;
  const Request& request_;
  Work& work_;
  const Outlook outlook_;
  const payment::v1::Purchase& purchase_;
  // It is kept current: Authorize sets its decision, and Capture what acknowledges the payment.
  payment::v1::Held held_;
  const absl::Time held_at_ = absl::Now();
  JobTerms terms_;
  Stage stage_;
  job::v1::Caller caller_ = request_.caller;
  // Null for a job that is unclaimed, or was delivered before.
  std::shared_ptr<Lease> lease_;
  // From the first call to `work_` until there is an outcome.
  std::shared_ptr<Watch> watch_;
  job::v1::Outcome outcome_;
  ledger::v1::StoredJob stored_;
  bool replayed_ = false;
};

}  // namespace tollbox::gateway
