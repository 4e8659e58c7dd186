#include "gateway/pipeline/metrics.h"

#include <algorithm>
#include <array>

#include "gateway/pipeline/refusals/strangers.h"
#include "operations/catalog/catalog.h"

namespace tollbox::gateway {
namespace {

// Each way for a call to end. They are listed so that their series can start at zero, and a code
// that is not here is counted as the last.
// clang-format off
constexpr auto kCallResults = std::to_array<std::string_view>({
    "ok", "replayed",
    "invalid_allowance", "invalid_payment", "invalid_proof", "invalid_request", "too_large",
    "api_key_required", "invalid_api_key", "session_token_required",
    "invalid_sign_in", "sign_in_required", "not_offered",
    "payment_refused", "payment_required",
    "allowance_revoked", "approval_required", "credit_frozen", "denied", "payer_blocked",
    "no_active_sandbox", "not_found",
    "cannot_save", "conflict", "no_time_left", "session_paused", "session_rolled_back",
    "refunded", "result_expired", "result_lost",
    "session_expired", "session_killed", "session_lost", "session_stopped",
    "allowance_exhausted", "rate_limited", "session_busy", "store_quota", "too_many_sessions",
    "no_model", "no_port_domain", "no_store",
    "image_building", "in_progress", "model_unavailable", "overloaded", "paid_not_run", "paused",
    "result_pending", "settlement_unavailable", "settlement_unknown", "store_full",
    "store_unavailable", "unavailable",
    "other"});
// clang-format on

std::string_view ResultLabel(const Answer<Reply>& reply) {
  if (reply) return reply->replayed ? "replayed" : "ok";
  const std::string_view code = reply.error().code();
  return std::ranges::contains(kCallResults, code) ? code : kCallResults.back();
}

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
        "tollbox_gateway_step_seconds", "Time taken by a step of the pipeline.", {{"step", name}},
        telemetry::Buckets::kFine);
    steps_.emplace(step, StepSeries{seconds, count("ok"), count("refused"), count("failed")});
  }
  for (const operations::Operation* operation : operations::Everything()) {
    if (!operation->render) continue;
    for (const std::string_view result : kCallResults) Calls(operation->name, std::string(result));
    Faults(operation->name);
    CallSeconds(operation->name);
  }
}

void PipelineMetrics::CountCall(const Request& request, const Answer<Reply>& reply) {
  const std::string& operation = request.operation->name;
  Calls(operation, std::string(ResultLabel(reply))).Increment();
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
                                "Time from a request to its result.", {{"operation", operation}},
                                telemetry::Buckets::kFine);
}

}  // namespace tollbox::gateway
