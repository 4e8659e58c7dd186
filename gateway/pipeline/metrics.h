#pragma once

#include <array>

#include "common/async/task.h"
#include "common/telemetry/metrics.h"
#include "gateway/pipeline/request.h"
#include "gateway/pipeline/track_record.h"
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
    step_seconds_[static_cast<size_t>(step)]->Observe(absl::ToDoubleSeconds(absl::Now() - start));
    co_return answer;
  }

 private:
  telemetry::Registry& registry_;
  std::vector<telemetry::Histogram*> step_seconds_;
  TrackRecord track_record_;
};

}  // namespace tollbox::gateway
