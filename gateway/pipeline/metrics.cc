#include "gateway/pipeline/metrics.h"

#include "gateway/overload/strangers.h"
#include "operations/catalog/catalog.h"

namespace tollbox::gateway {
namespace {

bool IsOurFault(const Problem& problem) {
  return problem.status() >= 500 && problem.code() != "paused";
}

}  // namespace

PipelineMetrics::PipelineMetrics(telemetry::Registry& registry) : registry_(registry) {
  for (const char* step : {"hold", "authorize", "reserve", "run", "append", "capture"}) {
    step_seconds_.push_back(&registry.GetHistogram(
        "tollbox_gateway_step_seconds", "Time taken by a step of the pipeline.", {{"step", step}}));
    std::vector<telemetry::Counter*>& counters = steps_.emplace_back();
    for (const char* result : {"ok", "refused", "failed"}) {
      counters.push_back(&registry.GetCounter("tollbox_gateway_steps_total",
                                              "Steps of the pipeline, by how they ended.",
                                              {{"step", step}, {"result", result}}));
    }
  }
  // rate() misses the first event of a series that does not start at zero.
  for (const std::string& operation : operations::Names()) {
    Calls(operation, "ok");
    Faults(operation);
    CallSeconds(operation);
  }
}

void PipelineMetrics::CountCall(const Request& request, const Answer<Reply>& reply) {
  const std::string& operation = request.operation->name;
  Calls(operation, !reply ? reply.error().code() : reply->replayed ? "replayed" : "ok").Increment();
  if (!reply && strangers::WasRationed(request)) return;
  if (reply) {
    CallSeconds(operation).Observe(absl::ToDoubleSeconds(absl::Now() - request.origin.arrived));
  } else if (IsOurFault(reply.error())) {
    Faults(operation).Increment();
  }
  // A refusal, a replay or a wait for the caller's own earlier request says nothing of a runtime.
  if (reply ? !reply->replayed
            : IsOurFault(reply.error()) && reply.error().code() != "in_progress") {
    track_record_.Note(request.operation->is_tool ? kToolsRuntime : operation, reply.has_value(),
                       absl::Now());
  }
}

void PipelineMetrics::CountStep(Step step, absl::Time start, const Problem* problem) {
  StepResult result = StepResult::kOk;
  if (problem != nullptr)
    result = IsOurFault(*problem) ? StepResult::kFailed : StepResult::kRefused;
  steps_[static_cast<size_t>(step)][static_cast<size_t>(result)]->Increment();
  step_seconds_[static_cast<size_t>(step)]->Observe(absl::ToDoubleSeconds(absl::Now() - start));
}

telemetry::Counter& PipelineMetrics::Calls(const std::string& operation,
                                           const std::string& result) {
  return registry_.GetCounter("tollbox_gateway_calls_total",
                              "Valid requests for a job, by how they ended.",
                              {{"operation", operation}, {"result", result}});
}

telemetry::Counter& PipelineMetrics::Faults(const std::string& operation) {
  return registry_.GetCounter("tollbox_gateway_faults_total",
                              "Valid requests for a job that we could not serve.",
                              {{"operation", operation}});
}

telemetry::Histogram& PipelineMetrics::CallSeconds(const std::string& operation) {
  return registry_.GetHistogram("tollbox_gateway_call_seconds",
                                "Time from a request to its result.", {{"operation", operation}});
}

}  // namespace tollbox::gateway
