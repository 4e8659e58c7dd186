#include "executor-svc/executor.h"

#include <absl/status/status_macros.h>

#include "common/rpc/time.h"
#include "common/telemetry/log.h"
#include "executor-svc/runtimes/staged_job.h"
#include "executor-svc/runtimes/validate.h"
#include "executor-svc/stopwatch.h"

namespace tollbox::executor {
namespace {

using job::v1::Outcome;

void Observe(telemetry::Histogram& seconds, const Stopwatch& stopwatch) {
  seconds.Observe(absl::ToDoubleSeconds(stopwatch.Elapsed()));
}

JobResult Classify(const absl::Status& failure) {
  if (absl::IsInvalidArgument(failure)) return JobResult::kInvalid;
  if (absl::IsResourceExhausted(failure)) return JobResult::kOverloaded;
  return absl::IsCancelled(failure) ? JobResult::kCancelled : JobResult::kFault;
}

}  // namespace

Executor::Executor(Launcher& launcher, const Images& images, Capacity capacity, Metrics& metrics,
                   egress::FetchRules http_get)
    : launcher_(launcher),
      images_(images),
      metrics_(metrics),
      slots_(capacity.slots, capacity.queue, metrics.slots_in_use, metrics.queued),
      reservations_(metrics.reservations),
      workers_(capacity.slots, capacity.slots),
      tools_(std::move(http_get)) {
  metrics.slots.Set(capacity.slots);
}

Task<absl::StatusOr<Outcome>> Executor::Run(Order order, std::string reservation_id) {
  absl::StatusOr<Outcome> outcome;
  if (order.job.has_tool()) {
    outcome = co_await tools_.Run(order.job, order.cancelled);
  } else {
    outcome = co_await RunInSandbox(order, reservation_id);
  }
  outcome.ok() ? Report(order, *outcome) : Report(order, outcome.status());
  co_return outcome;
}

Task<absl::StatusOr<v1::ReserveSandboxResponse>> Executor::Reserve(Order order,
                                                                   absl::Duration ttl) {
  v1::ReserveSandboxResponse reserved;
  if (order.job.has_tool()) {
    CO_RETURN_IF_ERROR(tools_.Admit(order.job));
    co_return reserved;
  }
  absl::StatusOr<Claim> claim = co_await Admit(order);
  // Nobody would learn the id, and the slot would be idle until it lapsed.
  if (claim.ok() && order.cancelled.stop_requested()) {
    claim = absl::CancelledError("the job was cancelled");
  }
  if (claim.ok()) {
    reserved.set_rejected(claim->staged.rejected());
    reserved.set_reservation_id(reservations_.Add(*std::move(claim), ttl));
    co_return reserved;
  }
  Report(order, claim.status());
  co_return claim.status();
}

Task<absl::StatusOr<Claim>> Executor::Admit(Order& order) {
  CO_RETURN_IF_ERROR(ValidateCommand(order.job.command(), order.job.limits()));
  if (order.job.command().require_gvisor() && launcher_.name() != "gvisor") {
    co_return absl::FailedPreconditionError("This executor does not have the gVisor launcher.");
  }
  CO_ASSIGN_OR_RETURN(const Image* image, images_.Find(order.job.command().image()));

  const Stopwatch queued;
  CO_ASSIGN_OR_RETURN(Slots::Slot slot,
                      co_await slots_.Acquire(order.queue_timeout, order.cancelled));
  Observe(metrics_.queue_seconds, queued);

  const Stopwatch launching;
  const auto stage = [&] { return StagedJob::Stage(launcher_, *image, std::move(order.job)); };
  CO_ASSIGN_OR_RETURN(StagedJob staged, co_await workers_.Run(stage));
  Observe(metrics_.launch_seconds, launching);
  co_return Claim{std::move(slot), std::move(staged)};
}

Task<absl::StatusOr<Outcome>> Executor::RunInSandbox(Order& order, const std::string& reservation) {
  std::optional<Claim> claim = reservations_.Take(reservation, order.job);
  if (!claim) {
    CO_ASSIGN_OR_RETURN(claim, co_await Admit(order));
  }
  const Stopwatch running;
  const auto run = [&] { return std::move(claim->staged).Run(order.cancelled); };
  CO_ASSIGN_OR_RETURN(Outcome outcome, co_await workers_.Run(run));
  Observe(metrics_.run_seconds, running);
  metrics_.commands[outcome.limit_exceeded()].Increment();
  co_return outcome;
}

v1::DescribeSandboxesResponse Executor::Describe(const job::v1::Caller& /*caller*/) const {
  v1::DescribeSandboxesResponse offer;
  offer.set_default_launcher(launcher_.name());
  for (const char* name : {"namespaces", "gvisor"}) {
    v1::LauncherState& state = *offer.add_launchers();
    state.set_name(name);
    state.set_available(name == launcher_.name());
    if (!state.available()) state.set_problem("This executor does not have that launcher.");
  }
  for (const auto& [name, image] : images_.all()) {
    v1::ImageState& state = *offer.add_images();
    state.set_name(name);
    state.set_digest(image.digest);
    state.mutable_packages()->insert(image.packages.begin(), image.packages.end());
  }
  return offer;
}

absl::Status Executor::CheckHealth() {
  if (!needs_probe_.exchange(false)) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Image* image, images_.Find(""));
  const absl::Status health = Probe(launcher_, *image);
  if (!health.ok()) needs_probe_ = true;
  return health;
}

void Executor::Report(const Order& order, const Outcome& outcome) {
  metrics_.jobs[JobResult::kFinished].Increment();
  log::Info("job finished",
            {{"job_id", order.job_id},
             {"launcher", outcome.isolation().launcher()},
             {"exit_code", outcome.exit_code()},
             {"limit", job::v1::Limit_Name(outcome.limit_exceeded())},
             {"wall_ms", absl::ToInt64Milliseconds(rpc::FromProto(outcome.wall_time()))},
             {"cpu_ms", absl::ToInt64Milliseconds(rpc::FromProto(outcome.cpu_time()))}});
}

void Executor::Report(const Order& order, const absl::Status& failure) {
  const JobResult result = Classify(failure);
  metrics_.jobs[result].Increment();
  if (result == JobResult::kFault) {
    needs_probe_ = true;
    log::Error("job failed", {{"job_id", order.job_id}, {"error", failure}});
  } else {
    // The message may quote the caller's arguments.
    log::Info("job has no outcome",
              {{"job_id", order.job_id}, {"code", absl::StatusCodeToString(failure.code())}});
  }
}

}  // namespace tollbox::executor
