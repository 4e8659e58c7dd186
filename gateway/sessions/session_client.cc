#include "gateway/sessions/session_client.h"

#include <absl/strings/str_cat.h>

#include <map>

#include "common/async/when.h"
#include "libs/json/json.h"
#include "libs/text/text.h"
#include "operations/sessions/sessions.h"
#include "tollbox/payment/v1/payment.pb.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::gateway {
namespace {

using namespace session::v1;

std::unexpected<Problem> NotFound(const SessionRef& named) {
  if (named.id.empty() && named.token.empty()) {
    return Refuse(ProblemKind::kNotFound, "no_active_sandbox",
                  "No active sandbox. Call sandbox_start first.");
  }
  return Refuse(
      ProblemKind::kNotFound, "not_found",
      "There is no such session of yours. Check its id, token and label, or start a new one.");
}

std::unexpected<Problem> Gone(std::string_view code, std::string_view what) {
  return Refuse(ProblemKind::kGone, code,
                absl::StrCat("This session ", what, ", and its files are gone. Start a new one."));
}

std::unexpected<Problem> Lost(bool refunded) {
  std::unexpected<Problem> lost =
      Gone("session_lost", refunded ? "was lost by our fault, so its unused time is refunded"
                                    : "was lost when its sandbox died, as from a lack of memory");
  lost.error().set_fields_json(json::Write(json::Object{{"refunded", refunded}}));
  return lost;
}

Problem ExecutorSilent() {
  return MakeProblem(ProblemKind::kUnavailable, "unavailable",
                     "The executor that has this session did not answer. Try again shortly; if it "
                     "stays so, stop the session and start a new one.");
}

// Gives each sandbox its time, and says what has become of it.
// REQUIRES: the sessions are on one instance of one executor.
Task<std::vector<SandboxState>> RenewSandboxes(const Service& executors,
                                               std::span<const Session> sessions,
                                               absl::Duration patience) {
  sandbox::v1::RenewSessionsRequest request;
  request.set_instance(sessions.front().instance());
  for (const Session& session : sessions)
    (*request.mutable_ttls())[session.id()] = session.time_left();
  const rpc::Client executor = executors.client().At(sessions.front().executor());
  const auto renewed =
      co_await executor.Call<sandbox::v1::RenewSessionsResponse>(request, patience);
  std::vector<SandboxState> states(sessions.size(), SANDBOX_STATE_UNSPECIFIED);
  if (!renewed.ok()) co_return states;
  for (auto [session, state] : std::views::zip(sessions, states)) {
    if (renewed->instance() != request.instance() ||
        std::ranges::contains(renewed->evicted_ids(), session.id())) {
      state = SANDBOX_STATE_LOST;
    } else {
      state = std::ranges::contains(renewed->ended_ids(), session.id()) ? SANDBOX_STATE_ENDED
                                                                        : SANDBOX_STATE_ALIVE;
    }
  }
  co_return states;
}

Task<Observation> CloseIfPlanned(const Service& executors, const Session& session,
                                 SandboxState state, absl::Duration patience) {
  // One that has ended may still be going, and this waits until it has gone.
  if (session.sandbox_plan() == SANDBOX_PLAN_CLOSE &&
      (state == SANDBOX_STATE_ALIVE || state == SANDBOX_STATE_ENDED)) {
    sandbox::v1::CloseSessionRequest request;
    request.set_session_id(session.id());
    request.set_epoch(session.epoch());
    const rpc::Client executor = executors.client().At(session.executor());
    if ((co_await executor.Call<sandbox::v1::CloseSessionResponse>(request, patience)).ok()) {
      state = SANDBOX_STATE_ENDED;
    }
  }
  Observation observation;
  observation.set_session_id(session.id());
  observation.set_epoch(session.epoch());
  observation.set_sandbox(state);
  co_return observation;
}

// REQUIRES: as for RenewSandboxes.
Task<std::vector<Session>> ReconcileOnExecutor(const Services& services,
                                               std::vector<Session> sessions,
                                               absl::Duration patience) {
  const std::vector<SandboxState> states =
      co_await RenewSandboxes(services.executor, sessions, patience);
  std::vector<Task<Observation>> closing;
  for (const auto& [session, state] : std::views::zip(sessions, states)) {
    closing.push_back(CloseIfPlanned(services.executor, session, state, patience));
  }
  ReportSessionsRequest report;
  for (Observation& observation : co_await WhenAll(std::move(closing))) {
    *report.add_observations() = std::move(observation);
  }
  const auto reported =
      co_await services.iam.client().Call<ReportSessionsResponse>(report, patience);
  if (reported.ok()) sessions.assign_range(reported->sessions());
  co_return sessions;
}

// payment-svc keeps one refund for each job, so gateways may race and repeat.
Task<absl::Status> RefundUnusedTime(const Services& services, const UnusedTime& time,
                                    absl::Duration patience) {
  payment::v1::RefundRequest request;
  request.set_job_id(time.job_id());
  request.set_reason(payment::v1::REFUND_REASON_UNUSED_TIME);
  *request.mutable_unused() = time.unused();
  *request.mutable_bought() = time.bought();
  CO_RETURN_IF_ERROR(
      (co_await services.payment.client().Call<payment::v1::RefundResponse>(request, patience))
          .status());
  ReportSessionsRequest report;
  report.add_refunded_job_ids(time.job_id());
  co_return (co_await services.iam.client().Call<ReportSessionsResponse>(report, patience))
      .status();
}

}  // namespace

Task<Answer<Session>> SessionClient::Find(const job::v1::Caller& caller,
                                          const SessionRef& named) const {
  FindSessionRequest request;
  request.set_session_id(text::ToValidUtf8(named.id));
  request.set_token(named.token);
  *request.mutable_caller() = caller;
  request.set_label(text::ToValidUtf8(named.label));
  auto found = co_await services_.iam.Ask<FindSessionResponse>(request);
  CO_RETURN_IF_REFUSED(found);
  const bool is_named = !named.id.empty() || !named.token.empty();
  if (!found->has_session() || (!is_named && !CheckActive(found->session())))
    co_return NotFound(named);
  // Or one key's policy and another's network could be had together.
  const std::string& owner = found->session().owner().key_id();
  if (!owner.empty() && !caller.key_id().empty() && caller.key_id() != owner) {
    Problem denied =
        MakeProblem(ProblemKind::kDenied, "denied",
                    "Another key started this session. Send that key, or the token with none.");
    denied.set_fields_json(json::Write(json::Object{{"iamApproved", false}}));
    co_return std::unexpected(std::move(denied));
  }
  co_return std::move(*found->mutable_session());
}

Task<Answer<std::vector<Session>>> SessionClient::List(std::string key_id) const {
  ListSessionsRequest request;
  request.set_key_id(std::move(key_id));
  std::vector<Session> sessions;
  do {
    auto page = co_await services_.iam.Ask<ListSessionsResponse>(request);
    CO_RETURN_IF_REFUSED(page);
    sessions.append_range(page->sessions());
    request.set_page_token(page->next_page_token());
  } while (!request.page_token().empty());
  co_return sessions;
}

Task<Answer<>> SessionClient::Check(Session& session) const {
  CO_RETURN_IF_REFUSED(CheckActive(session));
  const std::vector<SandboxState> states =
      co_await RenewSandboxes(services_.executor, {&session, 1}, kCallTimeout);
  if (states.front() == SANDBOX_STATE_ALIVE) co_return {};
  if (states.front() != SANDBOX_STATE_UNSPECIFIED) co_await Reconcile(session);
  CO_RETURN_IF_REFUSED(CheckActive(session));
  co_return std::unexpected(ExecutorSilent());
}

Task<Answer<Session>> SessionClient::End(std::string id, State state) const {
  EndSessionRequest request;
  request.set_session_id(id);
  request.set_state(state);
  auto ended = co_await services_.iam.Ask<EndSessionResponse>(request);
  CO_RETURN_IF_REFUSED(ended);
  if (!ended->has_session()) co_return NotFound({.id = id});
  co_await Reconcile(*ended->mutable_session());
  co_return ended->session();
}

Task<std::vector<Session>> SessionClient::Reconcile(std::vector<Session> sessions,
                                                    absl::Duration patience) const {
  std::map<std::pair<std::string, std::string>, std::vector<Session>> by_instance;
  for (const Session& session : sessions) {
    if (HasSandbox(session))
      by_instance[{session.executor(), session.instance()}].push_back(session);
  }
  std::vector<Task<std::vector<Session>>> tasks;
  for (auto& [instance, placed] : by_instance) {
    tasks.push_back(ReconcileOnExecutor(services_, std::move(placed), patience));
  }
  for (std::vector<Session>& placed : co_await WhenAll(std::move(tasks))) {
    for (Session& session : placed) {
      const auto known = std::ranges::find(sessions, session.id(), &Session::id);
      if (known != sessions.end()) *known = std::move(session);
    }
  }
  co_return sessions;
}

Task<> SessionClient::Reconcile(Session& session, absl::Duration patience) const {
  session = (co_await Reconcile(std::vector{session}, patience)).front();
}

Task<absl::Status> SessionClient::Patrol(absl::Duration patience) const {
  CO_ASSIGN_OR_RETURN(const auto due, co_await services_.iam.client().Call<PatrolSessionsResponse>(
                                          PatrolSessionsRequest(), patience));
  std::vector<Task<absl::Status>> refunds;
  for (const UnusedTime& time : due.refunds())
    refunds.push_back(RefundUnusedTime(services_, time, patience));
  std::vector<Session> sessions(std::from_range, due.sessions());
  const auto [reconciled, refunded] =
      co_await WhenAll(Reconcile(std::move(sessions), patience), WhenAll(std::move(refunds)));
  absl::Status status;
  for (const absl::Status& one : refunded) status.Update(one);
  co_return status;
}

Task<Problem> SessionClient::Explain(Session& session, const google::protobuf::Message& request,
                                     absl::Status failure) const {
  using enum absl::StatusCode;
  switch (failure.code()) {
    case kInvalidArgument:
      co_return MakeProblem(ProblemKind::kInvalid, "invalid_request", failure.message());
    case kNotFound:
      co_return MakeProblem(ProblemKind::kNotFound, "not_found", failure.message());
    case kOutOfRange:
      co_return MakeProblem(ProblemKind::kTooLarge, "too_large", failure.message());
    case kResourceExhausted:
      co_return MakeProblem(ProblemKind::kRateLimited, "session_busy", failure.message());
    case kUnavailable:
      static_cast<void>(services_.executor.Broken(request, failure));
      co_return ExecutorSilent();
    case kFailedPrecondition:
    case kDataLoss:
      break;
    default:
      co_return services_.executor.Broken(request, failure);
  }
  co_await Reconcile(session);
  const Answer<> active = CheckActive(session);
  co_return active ? services_.executor.Broken(request, failure) : active.error();
}

Answer<> CheckActive(const Session& session) {
  switch (session.state()) {
    case STATE_ACTIVE:
      return {};
    case STATE_STARTING:
      return Refuse(ProblemKind::kUnavailable, "in_progress",
                    "This session is still starting. Try again shortly.");
    case STATE_EXPIRED:
      return Gone("session_expired", "expired at " + operations::TimeText(ExpiryOf(session)));
    case STATE_STOPPED:
      return Gone("session_stopped", "was stopped");
    case STATE_KILLED:
      return Gone("session_killed", "was ended by the operator, or lost its key");
    default:
      return Lost(session.refundable());
  }
}

job::v1::Caller ActingCaller(const job::v1::Caller& caller, const Session& session) {
  if (!caller.key_id().empty()) return caller;
  job::v1::Caller acting = session.owner();
  if (!caller.payer().empty()) acting.set_payer(caller.payer());
  acting.set_agent_id(caller.agent_id());
  acting.set_address(caller.address());
  return acting;
}

operations::SessionFacts FactsOf(const Session& session) {
  return {.id = session.id(), .image = session.image(), .expiry = ExpiryOf(session)};
}

absl::Time ExpiryOf(const Session& session) {
  return absl::FromUnixSeconds(session.expire_time().seconds());
}

}  // namespace tollbox::gateway
