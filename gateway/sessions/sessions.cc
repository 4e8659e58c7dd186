#include "gateway/sessions/sessions.h"

#include "common/rpc/time.h"
#include "common/telemetry/log.h"
#include "gateway/overload/reply_memory.h"
#include "gateway/request/qualify.h"
#include "gateway/sessions/session_work.h"
#include "gateway/sessions/start_work.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;
using session::v1::State;
using enum State;

constexpr absl::Duration kPatrolInterval = absl::Seconds(1);
// Short, since an executor that is frozen holds up the next round for this long.
constexpr absl::Duration kPatrolPatience = absl::Seconds(3);
constexpr absl::Duration kLongestWait = absl::Seconds(50);
constexpr absl::Duration kKillingTime = absl::Seconds(20);

}  // namespace

absl::Duration Sessions::Patrol() {
  const absl::Status round = SyncWait(client_.Patrol(kPatrolPatience));
  if (!std::exchange(patrol_failing_, !round.ok()) && !round.ok()) {
    log::Warning("sessions and their refunds are held up", {{"cause", round}});
  }
  return kPatrolInterval;
}

Task<Answer<Reply>> Sessions::Run(Request request, SessionRef session, Driver driver) {
  return RunJob(std::move(request), std::move(session), std::move(driver), nullptr);
}

std::shared_ptr<Feed> Sessions::Stream(Request request, SessionRef session) {
  auto feed = std::make_shared<Feed>();
  scope_.Spawn(FeedJob(std::move(request), std::move(session), feed));
  return feed;
}

Task<> Sessions::FeedJob(Request request, SessionRef session, std::shared_ptr<Feed> feed) {
  const Origin origin = request.origin;
  Answer<Reply> reply =
      co_await RunJob(std::move(request), std::move(session), nullptr, feed.get());
  // The door comes to it only after its client has read all the output, which may be never.
  const Answer<> kept = ReplyMemoryOf(origin).LeaveOverflow(reply ? reply->result.size() : 0);
  if (!kept) reply = std::unexpected(kept.error());
  feed->Push(std::move(reply));
}

Task<Answer<Reply>> Sessions::RunJob(Request request, SessionRef session, Driver driver,
                                     Feed* feed) {
  if (request.operation == &operations::SandboxStart()) {
    CO_RETURN_IF_REFUSED(Qualify(request));
    request.work = std::make_shared<StartWork>(client_, pipeline_.sandboxes());
    request.issue_secrets = std::bind_front(IssueSessionToken, std::cref(client_.services().iam));
    co_return co_await pipeline_.Run(request);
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
  CO_RETURN_IF_REFUSED(Qualify(request));
  if (request.operation == &operations::SandboxExtend()) {
    request.work = std::make_shared<ExtendWork>(client_, std::move(session), std::move(found));
  } else {
    request.work = std::make_shared<ExecWork>(client_, std::move(session), std::move(found),
                                              std::move(driver), feed);
  }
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
  request.work = std::make_shared<ExecWork>(client_, SessionRef(), session, nullptr, nullptr);
  Answer<Reply> reply = co_await pipeline_.Run(request);
  // The agent cuts the reply short at once, and then waits for its model.
  std::ignore = ReplyMemoryOf(request.origin).LeaveOverflow(0);
  if (reply) reply->MarkDelivered();
  co_return reply;
}

Task<Answer<Session>> Sessions::Get(SessionAccess access) {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  if (session) static_cast<void>(co_await client_.Check(*session));
  co_return session;
}

Task<Answer<std::vector<Session>>> Sessions::List(job::v1::Caller caller) {
  if (caller.key_id().empty()) {
    co_return Refuse(ProblemKind::kUnauthenticated, "api_key_required",
                     "Send the key whose sessions you want, as X-API-Key.");
  }
  Answer<std::vector<Session>> listed = co_await client_.List(caller.key_id());
  CO_RETURN_IF_REFUSED(listed);
  std::vector<Session> sessions = co_await client_.Reconcile(*std::move(listed));
  std::erase_if(sessions, [](const Session& session) { return !CheckActive(session); });
  co_return sessions;
}

Task<Answer<Session>> Sessions::Stop(SessionAccess access) {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  CO_RETURN_IF_REFUSED(session);
  const State state = session->state();
  if (state == STATE_STARTING) CO_RETURN_IF_REFUSED(CheckActive(*session));
  if (state == STATE_ACTIVE) {
    CO_RETURN_IF_REFUSED(co_await pipeline_.Permit(access.origin,
                                                   ActingCaller(access.caller, *session),
                                                   operations::SandboxStop(), json::Object()));
  }
  // If we have lost it already, stopping it must not cost the caller their refund.
  co_await client_.Reconcile(*session, kPatrolPatience);
  co_return co_await client_.End(session->id(), state == STATE_KILLED ? state : STATE_STOPPED);
}

Task<Answer<Session>> Sessions::Enter(const SessionAccess& access,
                                      const operations::Operation& operation,
                                      json::Value arguments) {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  CO_RETURN_IF_REFUSED(session);
  CO_RETURN_IF_REFUSED(CheckActive(*session));
  const job::v1::Caller caller = ActingCaller(access.caller, *session);
  CO_RETURN_IF_REFUSED(
      co_await pipeline_.Permit(access.origin, caller, operation, std::move(arguments)));
  co_return session;
}

Task<Answer<ReadCommandResponse>> Sessions::ReadCommand(SessionAccess access,
                                                        ReadCommandRequest request) {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  CO_RETURN_IF_REFUSED(session);
  CO_RETURN_IF_REFUSED(CheckActive(*session));
  const absl::Duration wait =
      request.kill() ? kKillingTime : std::min(rpc::FromProto(request.wait()), kLongestWait);
  request.set_session_id(session->id());
  if (wait > absl::ZeroDuration()) {
    // It asks for no output, so that a poll holds no memory while it waits.
    ReadCommandRequest await_end = request;
    await_end.set_stdout_offset(INT64_MAX);
    await_end.set_stderr_offset(INT64_MAX);
    *await_end.mutable_wait() = rpc::ToProto(wait);
    CO_RETURN_IF_REFUSED(
        co_await client_.Ask<ReadCommandResponse>(*session, await_end, wait + kCallTimeout));
  }
  request.clear_wait();
  request.clear_kill();
  ReplyMemory& memory = ReplyMemoryOf(access.origin);
  const job::v1::Caller caller = ActingCaller(access.caller, *session);
  CO_RETURN_IF_REFUSED(co_await memory.ReservePoll(caller));
  auto read = co_await client_.Ask<ReadCommandResponse>(*session, request);
  CO_RETURN_IF_REFUSED(read);
  CO_RETURN_IF_REFUSED(co_await memory.ReserveReply(caller, read->outcome()));
  co_return read;
}

}  // namespace tollbox::gateway
