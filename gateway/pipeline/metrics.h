#pragma once

#include <array>

#include "common/async/task.h"
#include "common/telemetry/metrics.h"
#include "gateway/pipeline/track_record.h"
#include "gateway/request/request.h"
#include "operations/problem.h"

namespace tollbox::gateway {

enum class Step { kHold, kAuthorize, kReserve, kRun, kAppend, kCapture };

class PipelineMetrics {
 public:
  explicit PipelineMetrics(telemetry::Registry& registry);

  void CountCall(const Request& request, const Answer<Reply>& reply);
  const TrackRecord& track_record() const { return track_record_; }

  template <typename T>
  Task<Answer<T>> Time(Step step, Task<Answer<T>> task) {
    const absl::Time start = absl::Now();
    Answer<T> answer = co_await task;
    CountStep(step, start, answer ? nullptr : &answer.error());
    co_return answer;
  }

 private:
  enum class StepResult { kOk, kRefused, kFailed };

  void CountStep(Step step, absl::Time start, const Problem* problem);
  telemetry::Counter& Calls(const std::string& operation, const std::string& result);
  telemetry::Counter& Faults(const std::string& operation);
  telemetry::Histogram& CallSeconds(const std::string& operation);

  telemetry::Registry& registry_;
  std::vector<telemetry::Histogram*> step_seconds_;
  // By step, and then by result.
  std::vector<std::vector<telemetry::Counter*>> steps_;
  TrackRecord track_record_;
};

}  // namespace tollbox::gateway
