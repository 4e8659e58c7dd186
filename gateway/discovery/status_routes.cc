#include <absl/strings/str_cat.h>

#include <cmath>

#include "common/rpc/time.h"
#include "gateway/discovery/catalog.h"
#include "gateway/discovery/routes.h"
#include "gateway/services/enforcer.h"

namespace tollbox::gateway::discovery {
namespace {

using json::Object;
using json::Value;

Value Rounded(double number, double scale) {
  return json::Number{absl::StrCat(std::round(number * scale) / scale)};
}

Object DescribeRuntime(const TrackRecord::Summary& record, const std::optional<Problem>& obstacle) {
  const double rate = static_cast<double>(record.successes) /
                      static_cast<double>(std::max<size_t>(record.calls, 1));
  return {{"status", obstacle ? "down" : "ok"},
          {"problem", obstacle ? obstacle->detail() : Value()},
          {"lastSuccessAt",
           record.last_success
               ? absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", *record.last_success, absl::UTCTimeZone())
               : Value()},
          {"successRate", record.calls > 0 ? Rounded(rate, 1000) : Value()},
          {"recentCalls", record.calls}};
}

// A runtime is down if its operation's own example would be turned away now.
Task<Value> DescribeRuntimes(const Pipeline& pipeline, std::optional<Problem> outage) {
  Value runtimes = Object();
  for (const operations::Usage& usage : operations::Usages()) {
    const operations::Operation& operation = *usage.operation;
    const std::string_view name = operation.is_tool ? kToolsRuntime : operation.name;
    if (!runtimes[name].IsNull()) continue;
    const job::v1::Job example =
        operation.Qualify({.arguments = operation.example}).value_or(job::v1::Job());
    if (!example.has_command() && !operation.is_tool) continue;
    std::optional<Problem> obstacle = outage;
    if (!obstacle) {
      obstacle = (co_await pipeline.sandboxes().OutlookFor(job::v1::Caller(), example)).obstacle;
    }
    runtimes.Set(name, DescribeRuntime(pipeline.track_record().Of(name), obstacle));
  }
  co_return runtimes;
}

// A pause is the operator's choice and no fault, so it leaves every `status` as it is.
Object DescribePauses(const Enforcer& enforcer) {
  json::Array paused;
  for (const operations::Usage& usage : operations::Usages()) {
    if (enforcer.Paused(usage.operation->name)) paused.emplace_back(usage.operation->name);
  }
  const bool all = paused.size() == operations::Usages().size();
  return {{"all", all}, {"operations", std::move(paused)}};
}

Task<Answer<http::Response>> GetHealth(const Pipeline& pipeline, const Services& services,
                                       http::Request) {
  Object each;
  std::optional<Problem> outage;
  for (const auto& [service, status] : co_await services.CheckHealth()) {
    each.emplace_back(service, status.ok() ? "ok" : "down");
    if (status.ok()) continue;
    outage = MakeProblem(ProblemKind::kUnavailable, "unavailable",
                         absl::StrCat("The ", service, " service is down."));
  }
  Value runtimes = co_await DescribeRuntimes(pipeline, outage);
  co_return http::JsonResponse(Object{{"status", outage ? "degraded" : "ok"},
                                      {"services", std::move(each)},
                                      {"runtimes", std::move(runtimes)},
                                      {"paused", DescribePauses(*services.enforcer)}});
}

Task<Answer<http::Response>> GetStats(const Pipeline& pipeline, http::Request request) {
  CO_RETURN_IF_REFUSED(co_await pipeline.Identify(request.origin));
  auto stats = co_await pipeline.ledger().Ask<v1::GetStatsResponse>(v1::GetStatsRequest());
  CO_RETURN_IF_REFUSED(stats);
  const auto milliseconds = [](const google::protobuf::Duration& latency) {
    return Rounded(absl::ToDoubleMilliseconds(rpc::FromProto(latency)), 10);
  };
  co_return http::JsonResponse(Object{{"executions", stats->executions()},
                                      {"avgLatencyMs", milliseconds(stats->mean_latency())},
                                      {"medianLatencyMs", milliseconds(stats->median_latency())},
                                      {"logSize", stats->log_size()},
                                      {"logKey", stats->log_key()}});
}

}  // namespace

void AddStatusRoutes(http::Router& router, const Pipeline& pipeline, const Services& services) {
  router.Add({"GET", "/health.json", 0,
              std::bind_front(GetHealth, std::cref(pipeline), std::cref(services))});
  router.Add({"GET", "/stats", 0, std::bind_front(GetStats, std::cref(pipeline))});
}

}  // namespace tollbox::gateway::discovery
