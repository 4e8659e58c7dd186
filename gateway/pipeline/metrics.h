#pragma once

#include <map>

#include "common/async/task.h"
#include "common/telemetry/metrics.h"
#include "gateway/pipeline/plan.h"
#include "gateway/pipeline/track_record.h"
#include "gateway/request/request.h"
#include "operations/problem.h"

namespace tollbox::gateway {

// Counts calls, and times the steps that do most of the work. Thread-safe.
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
  struct StepSeries {
    telemetry::Histogram& seconds;
    telemetry::Counter &ok, &refused, &failed;
  };

  void CountStep(Step step, absl::Time start, const Problem* problem);
  telemetry::Counter& Calls(const std::string& operation, const std::string& result);
  telemetry::Counter& Faults(const std::string& operation);
  telemetry::Histogram& CallSeconds(const std::string& operation);

  telemetry::Registry& registry_;
  std::map<Step, StepSeries> steps_;
  TrackRecord track_record_;
};

}  // namespace tollbox::gateway
