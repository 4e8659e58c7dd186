#pragma once

#include <string>

#include "gateway/pipeline/work.h"

namespace tollbox::gateway {

// A built-in tool, or a command in a sandbox of its own.
class OneShot final : public Work {
 public:
  OneShot(const Service& executor, const Sandboxes& sandboxes)
      : executor_(executor), sandboxes_(sandboxes) {}

  Task<Outlook> Foresee(const Request& request) override {
    return sandboxes_.OutlookFor(request.caller, request.job);
  }
  Task<Answer<Readiness>> Reserve(const Assignment& assignment) override;
  Task<> Cancel(const Assignment& assignment) override;
  Task<Answer<job::v1::Outcome>> Run(const Assignment& assignment) override;
  bool MayHaveStarted() const override { return may_have_started_; }

 private:
  const Service& executor_;
  const Sandboxes& sandboxes_;
  std::string reservation_id_;
  // The executor that has the reservation.
  std::string replica_;
  bool may_have_started_ = false;
};

// For an operation that does nothing but be paid for.
class NoWork final : public Work {
 public:
  Task<Answer<job::v1::Outcome>> Run(const Assignment&) override {
    job::v1::Outcome nothing;
    nothing.mutable_isolation()->set_launcher("none");
    co_return nothing;
  }
};

// What the caller is told of an executor's failure to start a job.
Problem ExecutorProblem(const Service& executor, const google::protobuf::Message& request,
                        const absl::Status& status);

}  // namespace tollbox::gateway
