#pragma once

#include <set>
#include <string>

#include "common/async/scope.h"
#include "gateway/pipeline/metrics.h"
#include "gateway/pipeline/refusals/refusal_log.h"
#include "gateway/request/feed.h"
#include "gateway/request/request.h"
#include "gateway/services/sandboxes.h"
#include "gateway/services/services.h"
#include "tollbox/ledger/v1/ledger.pb.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::gateway {

// The one way from a request to a result, behind every door. It stores nothing. Thread-safe.
class Pipeline {
 public:
  Pipeline(const Settings& settings, const Services& services, Scope& scope,
           telemetry::Registry& metrics);

  // Refuses a wrong key, or none where one is needed.
  Task<Answer<job::v1::Caller>> Identify(const Origin& origin) const;

  // The operations that the caller's policy leaves out of listings.
  Task<Answer<std::set<std::string>>> Hidden(const job::v1::Caller& caller) const;

  // Logs the denial of `name`, if it is one that is always blocked. Gives the problem back.
  Task<Problem> NoteIfBlocked(const Origin& origin, const job::v1::Caller& caller,
                              std::string_view name, Problem problem);

  // Asks the policy about a free call that is no job, and logs a refusal.
  Task<Answer<>> Permit(const Origin& origin, const job::v1::Caller& caller,
                        const operations::Operation& operation, json::Value arguments);

  // Refuses with the offers if this caller would have to pay and has brought nothing.
  Task<Answer<>> Quote(const Origin& origin, const job::v1::Caller& caller,
                       const operations::Operation& operation) const;

  // Holds the job, and takes the steps of plan.h. A repeat waits for the first, or resumes it.
  Task<Answer<Reply>> Run(const Request& request);
  // Gives the request a feed, and has `run` take it to its end, whether or not that is read.
  using Runner = std::function<Task<Answer<Reply>>(Request)>;
  std::shared_ptr<Feed> Stream(Request request, Runner run);

  Task<Answer<ledger::v1::GetProofResponse>> GetProof(std::string_view proof_hash) const;
  Task<Answer<ledger::v1::GetCheckpointResponse>> GetCheckpoint() const;

  const Settings& settings() const { return settings_; }
  const Service& ledger() const { return services_.ledger; }
  const Sandboxes& sandboxes() const { return sandboxes_; }
  const TrackRecord& track_record() const { return metrics_.track_record(); }

 private:
  payment::v1::Purchase PurchaseOf(const Origin& origin, const job::v1::Caller& caller,
                                   const operations::Operation& operation,
                                   std::string_view price_class) const;
  Task<Answer<payment::v1::Held>> Hold(const Request& request,
                                       const payment::v1::Purchase& purchase) const;
  Task<Answer<Reply>> Serve(const Request& request);

  const Settings& settings_;
  const Services& services_;
  Scope& scope_;
  Sandboxes sandboxes_{services_.executor};
  PipelineMetrics metrics_;
  RefusalLog refusals_{services_.ledger};
};

}  // namespace tollbox::gateway
