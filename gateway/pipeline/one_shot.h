#pragma once

#include <string>

#include "gateway/pipeline/work.h"

namespace tollbox::gateway {

// A built-in tool, or a command in a sandbox of its own.
class OneShot final : public Work {
 public:
  explicit OneShot(const Service& executor) : executor_(executor) {}

  Task<Answer<Readiness>> Reserve(const Assignment& assignment) override;
  Task<> Cancel(const Assignment& assignment) override;
  Task<Answer<job::v1::Outcome>> Run(const Assignment& assignment) override;

 private:
  const Service& executor_;
  std::string reservation_id_;
  // The executor that has the reservation.
  std::string replica_;
};

// What the caller is told of an executor's failure to start a job.
Problem ExecutorProblem(const Service& executor, const google::protobuf::Message& request,
                        const absl::Status& status);

}  // namespace tollbox::gateway
