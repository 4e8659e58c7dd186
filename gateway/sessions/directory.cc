#include "gateway/sessions/directory.h"

#include <absl/strings/str_cat.h>

#include "libs/json/json.h"
#include "libs/text/text.h"
#include "operations/sessions/sessions.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::gateway {
namespace {

using namespace session::v1;

std::unexpected<Problem> NotFound(const SessionRef& named) {
  if (named.id.empty() && named.token.empty()) {
    return Refuse(404, "no_active_sandbox", "No active sandbox. Call sandbox_start first.");
  }
  return Refuse(404, "not_found",
                "There is no such session of yours. Check its id and token, or start a new one.");
}

std::unexpected<Problem> Gone(std::string_view code, std::string_view what) {
  return Refuse(410, code,
                absl::StrCat("This session ", what, ", and its files are gone. Start a new one."));
}

}  // namespace

Task<Answer<Session>> Directory::Find(const job::v1::Caller& caller,
                                      const SessionRef& named) const {
  FindSessionRequest request;
  request.set_session_id(text::ToValidUtf8(named.id));
  request.set_token(named.token);
  *request.mutable_caller() = caller;
  request.set_label(text::ToValidUtf8(named.label));
  auto found = co_await services_.iam.Ask<FindSessionResponse>(request);
  CO_RETURN_IF_REFUSED(found);
  if (!found->has_session()) co_return NotFound(named);
  // Or one key's policy and another's network could be had together.
  const std::string& owner = found->session().owner().key_id();
  if (!owner.empty() && !caller.key_id().empty() && caller.key_id() != owner) {
    Problem denied = MakeProblem(
        403, "denied", "Another key started this session. Send that key, or the token with none.");
    denied.set_fields_json(json::Write(json::Object{{"iamApproved", false}}));
    co_return std::unexpected(std::move(denied));
  }
  co_return std::move(*found->mutable_session());
}

Task<Answer<std::vector<Session>>> Directory::List(std::string key_id) const {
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

Task<Answer<>> Directory::Check(Session& session) const {
  CO_RETURN_IF_REFUSED(CheckActive(session));
  sandbox::v1::CheckSessionRequest request;
  request.set_session_id(session.id());
  CO_RETURN_IF_REFUSED(co_await Ask<sandbox::v1::CheckSessionResponse>(session, request));
  co_return {};
}

Task<Answer<Session>> Directory::End(std::string id, State state) const {
  EndSessionRequest request;
  request.set_session_id(id);
  request.set_state(state);
  auto ended = co_await services_.iam.Ask<EndSessionResponse>(request);
  CO_RETURN_IF_REFUSED(ended);
  if (!ended->has_session()) co_return NotFound({.id = id});
  // No call can reach it now. If its executor cannot be told, the sandbox goes when it expires.
  sandbox::v1::CloseSessionRequest close;
  close.set_session_id(id);
  const Service executor = services_.executor.At(ended->session().executor());
  static_cast<void>(co_await executor.Ask<sandbox::v1::CloseSessionResponse>(close));
  co_return std::move(*ended->mutable_session());
}

Task<Problem> Directory::Explain(Session& session, const google::protobuf::Message& request,
                                 absl::Status failure) const {
  using enum absl::StatusCode;
  switch (failure.code()) {
    case kInvalidArgument:
      co_return MakeProblem(400, "invalid_request", failure.message());
    case kNotFound:
      co_return MakeProblem(404, "not_found", failure.message());
    case kOutOfRange:
      co_return MakeProblem(413, "too_large", failure.message());
    case kResourceExhausted:
      co_return MakeProblem(429, "session_busy", failure.message());
    case kUnavailable: {
      Problem silent = services_.executor.Broken(request, failure);
      silent.set_detail(
          "The executor that has this session did not answer. Try again shortly; if it stays so, "
          "stop the session and start a new one.");
      co_return silent;
    }
    case kFailedPrecondition:
      break;
    default:
      co_return services_.executor.Broken(request, failure);
  }
  // iam-svc knows if it ended in some other way first.
  Answer<Session> ended = co_await End(session.id(), STATE_LOST);
  if (!ended) co_return ended.error();
  session = *std::move(ended);
  const Answer<> active = CheckActive(session);
  co_return active ? services_.executor.Broken(request, failure) : active.error();
}

Answer<> CheckActive(const Session& session) {
  switch (session.state()) {
    case STATE_ACTIVE:
      return {};
    case STATE_STARTING:
      return Refuse(503, "in_progress", "This session is still starting. Try again shortly.");
    case STATE_EXPIRED:
      return Gone("session_expired", "expired at " + operations::TimeText(ExpiryOf(session)));
    case STATE_STOPPED:
      return Gone("session_stopped", "was stopped");
    case STATE_KILLED:
      return Gone("session_killed", "was ended by the operator, or lost its key");
    default:
      return Gone("session_lost", "was lost: it ran out of memory, or its executor was restarted");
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
