#include "executor-svc/executor.h"

#include <absl/status/status_macros.h>

#include <algorithm>

#include "common/rpc/time.h"
#include "common/telemetry/log.h"
#include "executor-svc/runtimes/validate.h"
#include "executor-svc/telemetry/stopwatch.h"
#include "libs/text/text.h"
#include "operations/sandbox/run.h"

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

// Whose share of the capacity a job counts against.
std::string ShareOf(const job::v1::Caller& caller) {
  if (!caller.key_id().empty()) return "key " + caller.key_id();
  return caller.payer().empty() ? "address " + caller.address() : "payer " + caller.payer();
}

}  // namespace

Executor::Executor(Launchers& launchers, Images& images, Capacity capacity, Metrics& metrics,
                   Outbound outbound)
    : launchers_(launchers),
      images_(images),
      metrics_(metrics),
      outbound_(std::move(outbound)),
      proxies_{.allowed = outbound_.hosts, .requests = metrics.proxy_requests},
      slots_(capacity, {metrics.slots_in_use, metrics.queued, metrics.memory_admitted}),
      pool_(
          capacity.pool,
          [this](const Shape& shape) { return Booted::Start(shape, &proxies_, guests_); }, metrics),
      reservations_(metrics.reservations),
      workers_(capacity.slots, capacity.slots),
      tools_(outbound_.http_get),
      sessions_(capacity.sessions, slots_, pool_, metrics) {
  metrics.slots.Set(capacity.slots);
  metrics.memory.Set(static_cast<double>(capacity.memory_bytes));
}

Task<absl::StatusOr<Outcome>> Executor::Run(JobRequest request, std::string reservation_id) {
  absl::StatusOr<Outcome> outcome;
  if (request.job.has_tool()) {
    outcome = co_await tools_.Run(request.job, request.cancelled, ShareOf(request.caller));
  } else {
    outcome = co_await RunInSandbox(request, reservation_id);
  }
  outcome.ok() ? Report(request, *outcome) : Report(request, outcome.status());
  co_return outcome;
}

Task<absl::StatusOr<v1::ReserveSandboxResponse>> Executor::Reserve(JobRequest request,
                                                                   absl::Duration ttl) {
  v1::ReserveSandboxResponse reserved;
  if (request.job.has_tool()) {
    CO_RETURN_IF_ERROR(tools_.Admit(request.job, ShareOf(request.caller)));
    co_return reserved;
  }
  absl::StatusOr<AdmittedJob> admitted = co_await Admit(request);
  // Nobody would learn the id, and the slot would be idle until it lapsed.
  if (admitted.ok() && request.cancelled.stop_requested()) {
    admitted = absl::CancelledError("the job was cancelled");
  }
  if (admitted.ok()) {
    reserved.set_rejected(admitted->staged.rejected());
    reserved.set_reservation_id(reservations_.Add(*std::move(admitted), ttl));
    co_return reserved;
  }
  Report(request, admitted.status());
  co_return admitted.status();
}

Task<absl::StatusOr<std::shared_ptr<Session>>> Executor::OpenSession(sandbox::v1::SandboxName name,
                                                                     JobRequest request,
                                                                     bool files_apart) {
  const job::v1::Command& command = request.job.command();
  CO_RETURN_IF_ERROR(ValidateLimits(request.job.limits()));
  CO_ASSIGN_OR_RETURN(Launcher * launcher, launchers_.Find(LauncherFor(command)));
  CO_ASSIGN_OR_RETURN(const Image* image,
                      co_await images_.Find(command.image(), request.queue_timeout));
  Shape shape = Shape::For(request.job, *launcher, *image, HasNetwork(request.caller));
  shape.options.yields = true;
  shape.options.on_disk = files_apart && launcher->has_disks();
  if (files_apart && !shape.options.on_disk) shape.options.memory_bytes += shape.options.disk_bytes;
  absl::StatusOr<std::shared_ptr<Session>> session = co_await sessions_.Open(
      std::move(name), shape, ShareOf(request.caller), request.queue_timeout);
  // One that has moved on to a higher epoch is no fault.
  if (!session.ok() && session.status() != SessionEnded()) Report(request, session.status());
  co_return session;
}

void Executor::Halt(const std::string& job_id, bool kill) {
  halts_.Halt(job_id, kill);
  if (kill) sessions_.Kill(job_id);
}

std::string_view Executor::LauncherFor(const job::v1::Command& command) const {
  if (command.require_gvisor()) return kGvisor;
  const std::string_view preferred = launchers_.preferred().name();
  // The zygote has the walls of the namespaces launcher, so it stands in for no other.
  const bool forks = preferred == kNamespaces &&
                     command.runtime() == job::v1::RUNTIME_PYTHON_ROUTE &&
                     launchers_.Find(kZygote).ok();
  return forks ? kZygote : preferred;
}

bool Executor::HasNetwork(const job::v1::Caller& caller) const {
  if (outbound_.hosts.hosts().empty()) return false;
  if (caller.network() == job::v1::NETWORK_PERMISSION_UNSPECIFIED) return !outbound_.needs_grant;
  return caller.network() == job::v1::NETWORK_PERMISSION_ALLOWED;
}

Task<absl::StatusOr<AdmittedJob>> Executor::Admit(JobRequest& request) {
  const job::v1::Command& command = request.job.command();
  if (command.interactive() || command.has_terminal() || command.has_cell()) {
    co_return absl::InvalidArgumentError("Input, terminals and cells need a session.");
  }
  CO_RETURN_IF_ERROR(ValidateCommand(command, request.job.limits()));
  CO_ASSIGN_OR_RETURN(Launcher * launcher, launchers_.Find(LauncherFor(command)));
  const Stopwatch queued;
  CO_ASSIGN_OR_RETURN(const Image* image,
                      co_await images_.Find(command.image(), request.queue_timeout));
  CO_RETURN_IF_ERROR(image->CheckParts(command));
  const bool network = HasNetwork(request.caller) && !command.forbid_network();
  const Shape shape = Shape::For(request.job, *launcher, *image, network);
  const Demand demand = {ShareOf(request.caller), shape.MemoryBytes()};
  co_await sessions_.MakeRoom(demand);
  CO_ASSIGN_OR_RETURN(
      Slots::Grant grant,
      co_await slots_.Acquire(demand, request.queue_timeout - queued.Elapsed(), request.cancelled));
  Observe(metrics_.queue_seconds, queued);

  const Stopwatch launching;
  CO_ASSIGN_OR_RETURN(Booted booted, co_await workers_.Run([&] { return pool_.Take(shape); }));
  booted.guest->Hold(std::move(grant.memory));
  CO_ASSIGN_OR_RETURN(StagedJob staged, co_await StagedJob::Stage(std::move(booted), request.job));
  Observe(metrics_.launch_seconds, launching);
  co_return AdmittedJob{std::move(grant.slot), std::move(staged)};
}

Task<absl::StatusOr<Outcome>> Executor::RunInSandbox(JobRequest& request,
                                                     const std::string& reservation) {
  Halts::Entry entry(halts_, request.job_id, request.cancelled);
  request.cancelled = entry.cancelled();
  std::optional<AdmittedJob> admitted = reservations_.Take(reservation, request.job);
  if (!admitted) {
    CO_ASSIGN_OR_RETURN(admitted, co_await Admit(request));
  }
  const Stopwatch running;
  entry.Start();
  absl::StatusOr<Outcome> ran =
      co_await admitted->staged.Run(request.cancelled, entry.killed(), request.listener);
  // The reply of sandbox.run says that its sandbox is gone. Others leave that to the background,
  // unless the operator allows no sandbox beyond the slots.
  if (!ran.ok() || request.job.operation() == operations::kSandboxRun || pool_.size() == 0) {
    const bool destroyed = co_await admitted->staged.AwaitDestroyed();
    if (ran.ok()) ran->set_sandbox_destroyed(destroyed);
  }
  CO_ASSIGN_OR_RETURN(Outcome outcome, std::move(ran));
  Observe(metrics_.run_seconds, running);
  metrics_.commands[outcome.limit_exceeded()].Increment();
  co_return outcome;
}

v1::DescribeSandboxesResponse Executor::Describe(const job::v1::Caller& caller,
                                                 std::string_view destination) const {
  v1::DescribeSandboxesResponse offer;
  offer.set_default_launcher(launchers_.preferred().name());
  // These two are listed even where they are not used.
  std::vector<std::string_view> names = {kNamespaces, kGvisor};
  for (const auto& launcher : launchers_.all()) {
    if (!std::ranges::contains(names, launcher->name())) names.push_back(launcher->name());
  }
  for (const std::string_view name : names) {
    const absl::Status health = launchers_.Find(name).status();
    v1::LauncherState& state = *offer.add_launchers();
    state.set_name(name);
    state.set_available(health.ok());
    state.set_problem(text::ToValidUtf8(health.message()));
  }
  images_.Describe(offer);
  const Launcher& for_sessions = launchers_.preferred();
  offer.set_largest_session_bytes(
      std::max<int64_t>(slots_.largest_session_bytes() - for_sessions.own_memory_bytes(), 0));
  offer.set_has_disks(for_sessions.has_disks());
  offer.set_network(HasNetwork(caller));
  if (offer.network()) {
    for (const std::string& host : outbound_.hosts.hosts()) offer.add_allowed_hosts(host);
    if (!destination.empty()) {
      offer.set_destination_refusal(outbound_.hosts.CheckAuthority(destination).message());
    }
  }
  return offer;
}

absl::Status Executor::CheckHealth() {
  const absl::Status health = launchers_.Check(
      [this](Launcher& launcher) { return Probe(launcher, images_.default_image()); });
  metrics_.gvisor_available.Set(launchers_.Find(kGvisor).ok() ? 1 : 0);
  return health;
}

void Executor::Report(const JobRequest& request, const Outcome& outcome) {
  metrics_.jobs[JobResult::kFinished].Increment();
  // A line would cost more than most tools do, and say nothing that the receipt does not.
  if (request.job.has_tool() && !outcome.isolation().network()) return;
  log::Info("job finished",
            {{"job_id", request.job_id},
             {"launcher", outcome.isolation().launcher()},
             {"exit_code", outcome.exit_code()},
             {"limit", job::v1::Limit_Name(outcome.limit_exceeded())},
             {"wall_ms", absl::ToInt64Milliseconds(rpc::FromProto(outcome.wall_time()))},
             {"cpu_ms", absl::ToInt64Milliseconds(rpc::FromProto(outcome.cpu_time()))}});
}

void Executor::Report(const JobRequest& request, const absl::Status& failure) {
  const JobResult result = Classify(failure);
  metrics_.jobs[result].Increment();
  if (result == JobResult::kFault) {
    if (request.job.has_command()) launchers_.Suspect(LauncherFor(request.job.command()));
    log::Error("job failed", {{"job_id", request.job_id}, {"error", failure}});
  } else {
    // The message may quote the caller's arguments.
    log::Info("job has no outcome",
              {{"job_id", request.job_id}, {"code", absl::StatusCodeToString(failure.code())}});
  }
}

}  // namespace tollbox::executor
