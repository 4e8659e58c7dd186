#include "gateway/pipeline/metrics.h"

namespace tollbox::gateway {

PipelineMetrics::PipelineMetrics(telemetry::Registry& registry) : registry_(registry) {
  for (const char* step : {"hold", "authorize", "reserve", "run", "append", "capture"}) {
    step_seconds_.push_back(&registry.GetHistogram(
        "tollbox_gateway_step_seconds", "Time taken by a step of the pipeline.", {{"step", step}}));
  }
}

void PipelineMetrics::CountCall(const Request& request, const Answer<Reply>& reply) {
  const std::string& operation = request.operation->name;
  const std::string result = !reply ? reply.error().code() : reply->replayed ? "replayed" : "ok";
  registry_
      .GetCounter("tollbox_gateway_calls_total", "Valid requests for a job, by how they ended.",
                  {{"operation", operation}, {"result", result}})
      .Increment();
  // A refusal, a replay or a wait for the caller's own earlier request says nothing of a runtime.
  if (reply ? !reply->replayed : reply.error().status() >= 500 && result != "in_progress") {
    track_record_.Note(request.operation->is_tool ? kToolsRuntime : operation, reply.has_value(),
                       absl::Now());
  }
  if (!reply) return;
  registry_
      .GetHistogram("tollbox_gateway_call_seconds", "Time from a request to its result.",
                    {{"operation", operation}})
      .Observe(absl::ToDoubleSeconds(absl::Now() - request.origin.arrived));
}

}  // namespace tollbox::gateway
