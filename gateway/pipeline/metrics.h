#pragma once

#include <absl/synchronization/mutex.h>

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "common/async/task.h"
#include "common/telemetry/metrics.h"
#include "gateway/pipeline/plan.h"
#include "gateway/request/request.h"

namespace tollbox::gateway {

// The one runtime of all the tools. Any other operation is a runtime of its own.
inline constexpr std::string_view kToolsRuntime = "tools";

// How each runtime's latest calls to this gateway ended. Thread-safe.
class TrackRecord {
 public:
  static constexpr size_t kCallsKept = 100;

  struct Summary {
    size_t calls = 0;
    size_t successes = 0;
    std::optional<absl::Time> last_success;
  };

  void Note(std::string_view runtime, bool succeeded, absl::Time now);
  Summary Of(std::string_view runtime) const;

 private:
  struct Calls {
    std::deque<bool> succeeded;
    std::optional<absl::Time> last_success;
  };

  mutable absl::Mutex mutex_;
  std::map<std::string, Calls, std::less<>> by_runtime_ ABSL_GUARDED_BY(mutex_);
};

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
