#include "gateway/sessions/sessions.h"

#include "gateway/overload/reply_memory.h"
#include "gateway/request/qualify.h"
#include "gateway/sessions/client/reconcile.h"
#include "gateway/sessions/jobs/works.h"
#include "gateway/sessions/views.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;
using enum session::v1::State;

constexpr absl::Duration kMeasuringTime = absl::Minutes(1);

// Zero if they cannot be measured, which the snapshot's own steps then explain.
Task<int64_t> MeasureFiles(const SessionClient& client, Session& session) {
  const auto measured = co_await client.Use(session, [&] {
    return client.Ask<MeasureFilesResponse>(session, MeasureFilesRequest(), kMeasuringTime);
  });
  co_return measured ? measured->bytes() : 0;
}

}  // namespace

Task<Answer<Reply>> Sessions::Run(Request request, SessionRef session, Driver driver) {
  const operations::Operation* const operation = request.operation;
  if (operation == &operations::SandboxStart()) {
    request.issue_secrets = std::bind_front(IssueSessionToken, std::cref(client_.services().iam));
    co_return co_await Start(std::move(request), {});
  }

  if (session.label.empty()) session.label = request.call.arguments["wallet_address"].Text();
  std::optional<Answer<Session>> found;
  if (!session.token.empty() || !request.caller.key_id().empty()) {
    found = co_await client_.Find(request.caller, session);
  }
  // A repeat of a request that names no session gets its result, whatever sessions there are now.
  if (found && (!session.token.empty() || !session.id.empty())) {
    CO_RETURN_IF_REFUSED(*found);
    request.session_id = (*found)->id();
    *request.caller.mutable_ceilings() = ActingCaller(request.caller, **found).ceilings();
  }
  if (found && *found) {
    request.call.session = FactsOf(**found);
    if (operation == &operations::SandboxSnapshot()) {
      request.call.session.bytes = co_await MeasureFiles(client_, **found);
    }
  }
  CO_RETURN_IF_REFUSED(Qualify(request));

  Target target{client_, std::move(session), std::move(found)};
  if (operation == &operations::SandboxExtend()) {
    request.work = MakeExtension(std::move(target));
  } else if (operation == &operations::SandboxSnapshot()) {
    request.work = MakeSnapshot(std::move(target));
  } else if (operation == &operations::SandboxPort()) {
    request.work = MakePort(std::move(target), ports_, pipeline_.settings().public_url);
  } else {
    request.work =
        driver ? MakeDriven(std::move(target), std::move(driver)) : MakeCommand(std::move(target));
  }
  co_return co_await pipeline_.Run(request);
}

Task<Answer<Reply>> Sessions::Start(Request request, session::v1::SdkOptions sdk) {
  CO_RETURN_IF_REFUSED(Qualify(request));
  request.work = MakeStart(client_, pipeline_.sandboxes(), std::move(sdk));
  co_return co_await pipeline_.Run(request);
}

Task<Answer<Reply>> Sessions::RunChild(const Request& parent, const ParentJob& task,
                                       json::Value arguments) {
  const operations::Operation& exec = operations::SandboxExec();
  Request request{.origin = {.request_id = parent.origin.request_id,
                             .address = parent.origin.address,
                             .path = parent.origin.path,
                             .reply_memory = parent.origin.reply_memory},
                  .caller = parent.caller,
                  .operation = &exec,
                  .call = {.arguments = arguments, .ceilings = parent.call.ceilings},
                  .sent = arguments,
                  .redacted = exec.Redact(arguments),
                  .session_id = task.session.id()};
  CO_RETURN_IF_REFUSED(Qualify(request));
  request.job.set_price_class(operations::kFreePriceClass);
  // It has no payment of its own, so the policy sees its parent's payer.
  request.caller.set_payer(task.caller.payer());
  Session session = task.session;
  *session.mutable_owner() = task.caller;
  request.work = MakeCommand({client_, SessionRef(), std::move(session)});
  Answer<Reply> reply = co_await pipeline_.Run(request);
  // The agent cuts the reply short at once, and then waits for its model.
  std::ignore = ReplyMemoryOf(request.origin).LeaveOverflow(0);
  if (reply) reply->MarkDelivered();
  co_return reply;
}

Sessions::View Sessions::Get(SessionAccess access) {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  CO_RETURN_IF_REFUSED(session);
  if (CheckActive(*session)) co_await client_.Reconcile(*session);
  co_return ViewOf(*session);
}

Sessions::View Sessions::List(SessionAccess access) {
  if (access.caller.key_id().empty()) {
    co_return Refuse(ProblemKind::kUnauthenticated, "api_key_required",
                     "Send the key whose sessions you want, as X-API-Key.");
  }
  Answer<std::vector<Session>> listed = co_await client_.List(access.caller.key_id());
  CO_RETURN_IF_REFUSED(listed);
  json::Array views;
  for (const Finding& finding : co_await Reconcile(client_.services(), *std::move(listed))) {
    if (IsOpen(finding.session)) views.push_back(ViewOf(finding.session));
  }
  co_return json::Object{{"sessions", std::move(views)}};
}

Sessions::View Sessions::Stop(SessionAccess access) {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  CO_RETURN_IF_REFUSED(session);
  const session::v1::State state = session->state();
  if (state == STATE_STARTING) CO_RETURN_IF_REFUSED(CheckActive(*session));
  if (IsOpen(*session)) {
    CO_RETURN_IF_REFUSED(
        co_await Permit(access, *session, operations::SandboxStop(), json::Object()));
  }
  session = co_await client_.End(session->id(), state == STATE_KILLED ? state : STATE_STOPPED);
  CO_RETURN_IF_REFUSED(session);
  co_return ViewOf(*session);
}

Sessions::View Sessions::Pause(SessionAccess access) {
  Answer<Session> session = co_await Enter(access, operations::SandboxPause());
  CO_RETURN_IF_REFUSED(session);
  if (CheckActive(*session)) CO_RETURN_IF_REFUSED(co_await client_.archives().Check());
  CO_RETURN_IF_REFUSED(co_await client_.Pause(*session, session::v1::PAUSE_BY_OWNER));
  co_return ViewOf(*session);
}

Sessions::View Sessions::Resume(SessionAccess access) {
  Answer<Session> session = co_await Enter(access, operations::SandboxResume());
  CO_RETURN_IF_REFUSED(session);
  // Its sandbox may have died unnoticed.
  if (CheckActive(*session)) co_await client_.Reconcile(*session);
  CO_RETURN_IF_REFUSED(co_await client_.Resume(*session, /*by_owner=*/true));
  json::Value view = ViewOf(*session);
  view.Set("processesKept", session->processes_kept());
  co_return view;
}

Sessions::View Sessions::ClosePort(SessionAccess access, int64_t port) {
  Answer<Session> session = co_await FindOpen(access);
  CO_RETURN_IF_REFUSED(session);
  session::v1::ClosePortRequest request;
  request.set_session_id(session->id());
  request.set_port(port <= UINT16_MAX ? static_cast<int>(port) : 0);
  auto closed = co_await client_.services().iam.Ask<session::v1::ClosePortResponse>(request);
  CO_RETURN_IF_REFUSED(closed);
  if (closed->was_open()) co_return json::Object{{"port", port}};
  co_return Refuse(ProblemKind::kNotFound, "not_found", "This session has no such port open.");
}

Task<Answer<Session>> Sessions::FindOpen(const SessionAccess& access) const {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  CO_RETURN_IF_REFUSED(session);
  CO_RETURN_IF_REFUSED(CheckOpen(*session));
  co_return session;
}

Task<Answer<>> Sessions::Permit(const SessionAccess& access, const Session& session,
                                const operations::Operation& operation, json::Value arguments) {
  co_return co_await pipeline_.Permit(access.origin, ActingCaller(access.caller, session),
                                      operation, std::move(arguments));
}

Task<Answer<Session>> Sessions::Enter(const SessionAccess& access,
                                      const operations::Operation& operation,
                                      json::Value arguments) {
  Answer<Session> session = co_await FindOpen(access);
  CO_RETURN_IF_REFUSED(session);
  CO_RETURN_IF_REFUSED(co_await Permit(access, *session, operation, std::move(arguments)));
  co_return session;
}

}  // namespace tollbox::gateway
