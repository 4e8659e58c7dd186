#include "gateway/sessions/client/reconcile.h"

#include <map>

#include "common/async/when.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;
using namespace session::v1;

Renewal RenewalOf(const Session& session) {
  Renewal renewal;
  *renewal.mutable_sandbox() = NameOf(session);
  *renewal.mutable_ttl() = session.sandbox_ttl();
  if (session.sandbox_plan() == SANDBOX_PLAN_KEEP) renewal.set_mode(MODE_RUNNING);
  if (session.sandbox_plan() == SANDBOX_PLAN_PAUSE) renewal.set_mode(MODE_FROZEN);
  if (session.sandbox_plan() == SANDBOX_PLAN_PARK) renewal.set_mode(MODE_PARKED);
  return renewal;
}

// The executor reports an input until it is told that the log has it.
Task<> LogInputs(const Services& services, const rpc::Client& executor,
                 const google::protobuf::RepeatedPtrField<InputRecord>& inputs,
                 absl::Duration patience) {
  ForgetInputsRequest logged;
  for (const InputRecord& input : inputs) {
    ledger::v1::AppendInputRequest entry;
    entry.set_job_id(input.job_id());
    entry.set_exit_code(input.exit_code());
    entry.set_input_digest(input.digest());
    if (!(co_await services.ledger.client().Call<ledger::v1::AppendInputResponse>(entry, patience))
             .ok())
      break;
    logged.add_job_ids(input.job_id());
  }
  if (logged.job_ids().empty()) co_return;
  (co_await executor.Call<ForgetInputsResponse>(logged, patience)).IgnoreError();
}

// `report` is null if the executor that opened the sandbox has not answered.
Task<Observation> Observe(const Services& services, const Session& session, bool restarted,
                          const SandboxReport* report, absl::Duration patience) {
  Observation observation;
  observation.set_session_id(session.id());
  observation.set_epoch(session.epoch());
  if (restarted || (report != nullptr && report->condition() == CONDITION_EVICTED)) {
    observation.set_sandbox(SANDBOX_STATE_LOST);
  } else if (report != nullptr) {
    // One that has ended may still be going, and this waits until it has gone.
    const bool closed =
        session.sandbox_plan() == SANDBOX_PLAN_CLOSE &&
        co_await CloseSandbox(services, session.executor(), NameOf(session), patience);
    const bool alive = report->condition() == CONDITION_ALIVE && !closed;
    observation.set_sandbox(alive ? SANDBOX_STATE_ALIVE : SANDBOX_STATE_ENDED);
    *observation.mutable_quiet_for() = report->quiet_for();
    observation.set_packing(report->packing());
  }
  co_return observation;
}

std::optional<Pause> SaveDue(const Session& session, const Observation& seen, bool draining,
                             bool unsaved) {
  // A pause would overtake the save that is under way, and be overtaken in its turn.
  if (session.state() != STATE_ACTIVE || seen.sandbox() != SANDBOX_STATE_ALIVE || seen.packing()) {
    return std::nullopt;
  }
  if (session.sandbox_plan() == SANDBOX_PLAN_PAUSE) return PAUSE_BY_OWNER;
  if (draining) return PAUSE_BY_SERVER;
  return unsaved ? std::optional(PAUSE_UNSPECIFIED) : std::nullopt;
}

// REQUIRES: the sessions are on one instance of one executor.
Task<> ReconcileOnExecutor(const Services& services, std::vector<Finding*> findings,
                           absl::Duration patience) {
  const Session& first = findings.front()->session;
  const rpc::Client executor = services.executor.client().At(first.executor());
  RenewSessionsRequest request;
  request.set_instance(first.instance());
  for (const Finding* finding : findings) *request.add_renewals() = RenewalOf(finding->session);
  const RenewSessionsResponse renewed =
      (co_await executor.Call<RenewSessionsResponse>(request, patience))
          .value_or(RenewSessionsResponse());

  const bool restarted = !renewed.instance().empty() && renewed.instance() != request.instance();
  std::vector<Task<Observation>> observing;
  for (int i = 0; const Finding* finding : findings) {
    const SandboxReport* const report =
        i < renewed.reports_size() ? &renewed.reports(i++) : nullptr;
    observing.push_back(Observe(services, finding->session, restarted, report, patience));
  }
  ReportSessionsRequest report;
  for (Observation& observation : co_await WhenAll(std::move(observing))) {
    *report.add_observations() = std::move(observation);
  }
  const auto [reported, logged] =
      co_await WhenAll(services.iam.client().Call<ReportSessionsResponse>(report, patience),
                       LogInputs(services, executor, renewed.inputs(), patience));
  if (!reported.ok()) co_return;
  for (const auto& [finding, seen, session] :
       std::views::zip(findings, report.observations(), reported->sessions())) {
    const bool unsaved = std::ranges::contains(reported->unsaved_ids(), session.id());
    *finding = {session, seen.sandbox() == SANDBOX_STATE_ALIVE,
                SaveDue(session, seen, renewed.draining(), unsaved)};
  }
}

}  // namespace

Task<std::vector<Finding>> Reconcile(const Services& services, std::vector<Session> sessions,
                                     absl::Duration patience) {
  std::vector<Finding> findings;
  for (Session& session : sessions) findings.push_back({.session = std::move(session)});
  std::map<std::pair<std::string, std::string>, std::vector<Finding*>> by_instance;
  for (Finding& finding : findings) {
    const Session& session = finding.session;
    if (HasSandbox(session))
      by_instance[{session.executor(), session.instance()}].push_back(&finding);
  }
  std::vector<Task<>> tasks;
  for (auto& [instance, placed] : by_instance) {
    tasks.push_back(ReconcileOnExecutor(services, std::move(placed), patience));
  }
  co_await WhenAll(std::move(tasks));
  co_return findings;
}

Task<bool> CloseSandbox(const Services& services, const std::string& executor, SandboxName sandbox,
                        absl::Duration patience) {
  CloseSessionRequest request;
  *request.mutable_sandbox() = std::move(sandbox);
  const rpc::Client holder = services.executor.client().At(executor);
  const auto closed = co_await holder.Call<CloseSessionResponse>(request, patience);
  if (closed.ok()) co_await LogInputs(services, holder, closed->inputs(), patience);
  co_return closed.ok();
}

}  // namespace tollbox::gateway
