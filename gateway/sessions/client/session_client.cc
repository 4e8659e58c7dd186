#include "gateway/sessions/client/session_client.h"

#include "common/rpc/time.h"
#include "gateway/sessions/client/reconcile.h"
#include "libs/json/json.h"
#include "libs/text/text.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;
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

// For a session whose sandbox is not where it was.
Problem WhereItWent(const Session& session) {
  const Answer<> active = CheckActive(session);
  return active || ResumesUnasked(session) ? SessionClient::Moving() : active.error();
}

}  // namespace

SessionClient::SessionClient(const Services& services, StoreSettings store,
                             telemetry::Registry& metrics)
    : services_(services),
      archives_(std::move(store), metrics),
      saves_(metrics, "tollbox_gateway_saves_total", "Saves of sessions, by how they ended.",
             "result", {"committed", "overtaken", "refused", "failed"}) {}

Task<Answer<Session>> SessionClient::Find(const job::v1::Caller& caller,
                                          const SessionRef& named) const {
  FindSessionRequest request;
  request.set_session_id(text::ToValidUtf8(named.id));
  request.set_token(named.token);
  request.set_token_kind(named.token_kind);
  *request.mutable_caller() = caller;
  request.set_label(text::ToValidUtf8(named.label));
  auto found = co_await services_.iam.Ask<FindSessionResponse>(request);
  CO_RETURN_IF_REFUSED(found);
  const bool is_named = !named.id.empty() || !named.token.empty();
  if (!is_named && caller.key_id().empty() && caller.payer().empty()) {
    co_return Refuse(
        ProblemKind::kNotFound, "no_active_sandbox",
        "This call has no key and pays nothing, so it needs the session's token. Send "
        "the session_token that sandbox_start gave you, or if you have none, start a session.");
  }
  if (!found->has_session() || (!is_named && !IsOpen(found->session()))) co_return NotFound(named);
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

Task<Answer<>> SessionClient::Refresh(Session& session) const {
  FindSessionRequest request;
  request.set_session_id(session.id());
  request.set_again(true);
  auto found = co_await services_.iam.Ask<FindSessionResponse>(request);
  CO_RETURN_IF_REFUSED(found);
  if (!found->has_session()) co_return NotFound({.id = session.id()});
  session = std::move(*found->mutable_session());
  co_return {};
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

Task<Answer<>> SessionClient::SetTimeout(Session& session, absl::Duration timeout,
                                         bool may_shorten) const {
  SetTimeoutRequest request;
  request.set_session_id(session.id());
  *request.mutable_timeout() = rpc::ToProto(timeout);
  request.set_may_shorten(may_shorten);
  auto set = co_await services_.iam.Ask<SetTimeoutResponse>(request);
  CO_RETURN_IF_REFUSED(set);
  session = set->session();
  CO_RETURN_IF_REFUSED(CheckOpen(session));
  co_await Reconcile(session);
  co_return {};
}

Task<> SessionClient::EndProcesses(Session& session) const {
  if (session.sandbox_plan() != SANDBOX_PLAN_PARK) co_return;
  co_await CloseSandbox(services_, session.executor(), NameOf(session));
  co_await Reconcile(session);
}

Task<bool> SessionClient::Reconcile(Session& session) const {
  std::vector<Finding> findings = co_await gateway::Reconcile(services_, {session});
  session = std::move(findings.front().session);
  co_return findings.front().alive;
}

Task<Answer<>> SessionClient::Reserve(Session& session, ReserveSessionRequest request) const {
  CO_RETURN_IF_REFUSED(co_await Ask<ReserveSessionResponse>(session, request));
  if (!request.has_job() && !request.transfer()) co_return {};
  NoteChangeRequest note;
  note.set_session_id(session.id());
  note.set_epoch(session.epoch());
  auto noted = co_await services_.iam.Ask<NoteChangeResponse>(note);
  const bool holds =
      noted && CheckActive(noted->session()) && noted->session().epoch() == note.epoch();
  if (!holds) co_await Release(session, request.reservation_id());
  CO_RETURN_IF_REFUSED(noted);
  session = std::move(*noted->mutable_session());
  co_return holds ? Answer<>() : std::unexpected(WhereItWent(session));
}

Task<> SessionClient::Release(const Session& session, std::string reservation_id) const {
  if (!HasSandbox(session)) co_return;
  ReleaseSessionRequest request;
  *request.mutable_sandbox() = NameOf(session);
  request.set_reservation_id(std::move(reservation_id));
  const Service executor = ExecutorOf(session);
  (co_await executor.client().Call<ReleaseSessionResponse>(request, kCallTimeout)).IgnoreError();
}

Task<Problem> SessionClient::Explain(Session& session, const google::protobuf::Message& request,
                                     absl::Status failure) const {
  if (IsStoreFailure(failure)) co_return StoreUnavailable();
  using enum absl::StatusCode;
  switch (failure.code()) {
    case kInvalidArgument:
      co_return MakeProblem(ProblemKind::kInvalid, "invalid_request", failure.message());
    case kNotFound:
      co_return MakeProblem(ProblemKind::kNotFound, "not_found", failure.message());
    case kOutOfRange:
      co_return MakeProblem(ProblemKind::kConflict, "cannot_save", failure.message());
    case kResourceExhausted:
      co_return MakeProblem(ProblemKind::kRateLimited, "session_busy", failure.message());
    case kUnavailable:
      static_cast<void>(services_.executor.Broken(request, failure));
      co_return ExecutorSilent();
    case kAborted:
    case kFailedPrecondition:
    case kDataLoss:
      break;
    default:
      co_return services_.executor.Broken(request, failure);
  }
  if (Answer<> refreshed = co_await Refresh(session); !refreshed) co_return refreshed.error();
  co_await Reconcile(session);
  co_return WhereItWent(session);
}

Problem SessionClient::Moving() {
  return MakeProblem(ProblemKind::kUnavailable, "in_progress",
                     "This session is being paused or resumed. Try again shortly.");
}

Problem ExecutorSilent() {
  return MakeProblem(ProblemKind::kUnavailable, "unavailable",
                     "The executor that has this session did not answer. Try again shortly: if it "
                     "stays so, the session moves to another.");
}

}  // namespace tollbox::gateway
