#include "gateway/pipeline/metrics.h"

#include "gateway/pipeline/refusals/strangers.h"
#include "operations/catalog/catalog.h"

namespace tollbox::gateway {
namespace {

bool IsOurFault(const Problem& problem) {
  return !IsCallersFault(problem) && problem.code() != "paused";
}

}  // namespace

void TrackRecord::Note(std::string_view runtime, bool succeeded, absl::Time now) {
  const absl::MutexLock lock(mutex_);
  Calls& calls = by_runtime_[std::string(runtime)];
  calls.succeeded.push_back(succeeded);
  if (calls.succeeded.size() > kCallsKept) calls.succeeded.pop_front();
  if (succeeded) calls.last_success = now;
}

TrackRecord::Summary TrackRecord::Of(std::string_view runtime) const {
  const absl::MutexLock lock(mutex_);
  const auto found = by_runtime_.find(runtime);
  if (found == by_runtime_.end()) return {};
  const Calls& calls = found->second;
  return {calls.succeeded.size(), static_cast<size_t>(std::ranges::count(calls.succeeded, true)),
          calls.last_success};
}

PipelineMetrics::PipelineMetrics(telemetry::Registry& registry) : registry_(registry) {
  using enum Step;
  const std::map<Step, std::string> names = {{kHold, "hold"},       {kAuthorize, "authorize"},
                                             {kReserve, "reserve"}, {kRun, "run"},
                                             {kAppend, "append"},   {kCapture, "capture"}};
  for (const auto& [step, name] : names) {
    const auto count = [&](const char* result) -> telemetry::Counter& {
      return registry.GetCounter("tollbox_gateway_steps_total",
                                 "Steps of the pipeline, by how they ended.",
                                 {{"step", name}, {"result", result}});
    };
    telemetry::Histogram& seconds = registry.GetHistogram(
        "tollbox_gateway_step_seconds", "Time taken by a step of the pipeline.", {{"step", name}});
    steps_.emplace(step, StepSeries{seconds, count("ok"), count("refused"), count("failed")});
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
  const auto found = steps_.find(step);
  if (found == steps_.end()) return;
  const auto& [seconds, ok, refused, failed] = found->second;
  (problem == nullptr ? ok : IsOurFault(*problem) ? failed : refused).Increment();
  seconds.Observe(absl::ToDoubleSeconds(absl::Now() - start));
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
