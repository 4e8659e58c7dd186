#pragma once

#include "common/telemetry/metrics.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

enum class JobResult { kFinished, kInvalid, kOverloaded, kCancelled, kFault };
enum class PoolResult { kHit, kMiss };
enum class SessionEnd { kClosed, kExpired, kLost };
enum class ProxyResult { kConnected, kRefused, kFailed };

struct Metrics {
  telemetry::Registry& registry;

  telemetry::CounterBy<JobResult> jobs{registry,
                                       "tollbox_executor_jobs_total",
                                       "Jobs, by how the executor answered.",
                                       "result",
                                       {"finished", "invalid", "overloaded", "cancelled", "fault"}};
  telemetry::CounterBy<job::v1::Limit> commands{
      registry,
      "tollbox_executor_commands_total",
      "Commands that ran in a sandbox, by the limit that stopped them.",
      "limit",
      {"none", "wall_time", "cpu", "memory", "processes", "disk", "output"}};
  telemetry::CounterBy<PoolResult> pool_takes{
      registry,
      "tollbox_executor_pool_takes_total",
      "Jobs and sessions, by whether a sandbox was waiting.",
      "result",
      {"hit", "miss"}};
  telemetry::CounterBy<ProxyResult> proxy_requests{registry,
                                                   "tollbox_executor_proxy_requests_total",
                                                   "Connections that jobs asked the proxy for.",
                                                   "result",
                                                   {"connected", "refused", "failed"}};
  telemetry::CounterBy<SessionEnd> sessions_ended{registry,
                                                  "tollbox_executor_sessions_ended_total",
                                                  "Sessions, by how they ended.",
                                                  "result",
                                                  {"closed", "expired", "lost"}};

  telemetry::Histogram& queue_seconds =
      registry.GetHistogram("tollbox_executor_queue_seconds", "Time spent waiting for a slot.");
  telemetry::Histogram& launch_seconds = registry.GetHistogram(
      "tollbox_executor_launch_seconds", "Time to start a sandbox and write a job's files.");
  telemetry::Histogram& run_seconds = registry.GetHistogram(
      "tollbox_executor_run_seconds", "Time from a command's start until its sandbox is gone.", {},
      telemetry::Buckets::kFine);

  telemetry::Gauge& slots =
      registry.GetGauge("tollbox_executor_slots", "How many sandboxes may be at work at once.");
  telemetry::Gauge& slots_in_use =
      registry.GetGauge("tollbox_executor_slots_in_use", "Slots that are running or reserved.");
  telemetry::Gauge& memory =
      registry.GetGauge("tollbox_executor_memory_bytes",
                        "What the memory limits of jobs and sessions may add up to.");
  telemetry::Gauge& memory_admitted = registry.GetGauge(
      "tollbox_executor_memory_admitted_bytes", "What the limits of those admitted add up to.");
  telemetry::Gauge& queued =
      registry.GetGauge("tollbox_executor_queued_jobs", "Jobs waiting for a slot.");
  telemetry::Gauge& reservations =
      registry.GetGauge("tollbox_executor_reservations", "Sandboxes set aside and not yet used.");
  telemetry::Gauge& pooled = registry.GetGauge("tollbox_executor_pooled_sandboxes",
                                               "Sandboxes that are started and wait for a job.");
  telemetry::Gauge& session_places =
      registry.GetGauge("tollbox_executor_session_places", "How many sessions there may be.");
  telemetry::Gauge& sessions =
      registry.GetGauge("tollbox_executor_sessions", "Sessions that have a sandbox.");
  telemetry::Gauge& gvisor_available =
      registry.GetGauge("tollbox_executor_gvisor_available", "1 if gVisor passed its last probe.");
  telemetry::Gauge& cgroup_version = registry.GetGauge(
      "tollbox_executor_cgroup_version", "1 or 2, or 0 if memory has no true ceiling.");
};

}  // namespace tollbox::executor
