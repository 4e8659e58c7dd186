#pragma once

#include <optional>

#include "gateway/pipeline/metrics.h"
#include "gateway/pipeline/refusal_log.h"
#include "gateway/pipeline/work.h"
#include "gateway/request/request.h"
#include "gateway/services/sandboxes.h"
#include "gateway/services/services.h"
#include "tollbox/ledger/v1/ledger.pb.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::gateway {

// Code that the executor turned down before it started. It gets a receipt, and is not charged.
struct Rejection {
  // The job that was held at a price.
  std::string job_id;
  job::v1::Caller caller;
  job::v1::Decision decision;
  job::v1::Outcome outcome;
};

// Takes a held job from the step that it had reached to a result that is paid for.
//
//   usually        Authorize, Run, Append, Capture
//   capture first  Authorize, Reserve, Capture, Run, Append
class Attempt {
 public:
  Attempt(const Settings& settings, const Services& services, PipelineMetrics& metrics,
          RefusalLog& refusals, const Request& request, Work& work,
          const payment::v1::Purchase& purchase, const payment::v1::Held& held);

  // If it gives no reply and there is a rejection(), the hold is to be released unspent.
  Task<Answer<Reply>> Finish(Outlook outlook);
  const std::optional<Rejection>& rejection() const { return rejection_; }

  // In place of Finish, under a free hold: makes the rejection this job's result.
  Task<Answer<Reply>> Record(Rejection rejection);

 private:
  // These two leave the result in `stored_`, if there is one.
  Task<Answer<>> Recall();
  Task<Answer<>> Produce();
  // Unless it is refused already, pays for `stored_` and gives it.
  Task<Answer<Reply>> Deliver(Answer<> progress);

  Task<Answer<>> Screen();
  Task<Answer<>> Authorize();
  Task<Answer<job::v1::Outcome>> RunWatched(bool capture_first);
  Task<Answer<>> ReserveAndCapture(Watch& watch);
  Task<Answer<>> Append(const job::v1::Outcome& outcome);
  Task<Answer<>> Capture();
  Task<> CancelAuthorization() const;

  Assignment Assign(Watch& watch) const;
  Headers ReplyHeaders() const;
  // A refusal as the caller must hear it once their money may have moved.
  Problem Owed(Problem problem) const;
  absl::Duration QueueTimeout() const;
  const std::string& job_id() const { return held_.attempt().job_id(); }

  const Settings& settings_;
  const Services& services_;
  PipelineMetrics& metrics_;
  RefusalLog& refusals_;
  const Request& request_;
  Work& work_;
  const payment::v1::Purchase& purchase_;
  const payment::v1::Held& held_;

  job::v1::Caller caller_;
  job::v1::Decision decision_;
  bool network_ = false;
  std::optional<Rejection> rejection_;
  std::optional<ledger::v1::StoredJob> stored_;
  bool replayed_ = false;
  // Capture has been asked for, by this attempt or an earlier one.
  bool capturing_;
  bool declined_ = false;
  bool paid_;
  google::protobuf::RepeatedPtrField<job::v1::Header> reply_headers_;
  std::string reference_;
};

}  // namespace tollbox::gateway
