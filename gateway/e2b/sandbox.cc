#include "gateway/e2b/sandbox.h"

#include <absl/strings/str_cat.h>

#include "common/rpc/time.h"
#include "gateway/overload/admission.h"
#include "libs/crypto/crypto.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::e2b {
namespace {

using namespace session::v1;

constexpr int kCollectingTries = 4;
constexpr absl::Duration kCollectingPause = absl::Seconds(1);
// What resuming takes from a session that its owner paused.
constexpr absl::Duration kResumeCost = absl::Minutes(1);
constexpr absl::Duration kLeastAutoResumeTime = absl::Minutes(5);

bool IsPaidAndNotRun(const Answer<Reply>& reply) {
  return !reply &&
         (reply.error().code() == "paid_not_run" || reply.error().code() == "settlement_unknown");
}

}  // namespace

Request JobRequest(const Backend& backend, Origin origin, const job::v1::Caller& caller,
                   const operations::Operation& operation, json::Object arguments) {
  std::erase_if(arguments, [](const auto& member) { return member.second.IsNull(); });
  const json::Value sent = std::move(arguments);
  // They hold tokens, and no payment.
  origin.headers.clear();
  return {.origin = std::move(origin),
          .caller = caller,
          .operation = &operation,
          .call = {.arguments = sent, .ceilings = backend.pipeline.settings().ceilings},
          .sent = sent,
          .redacted = operation.Redact(sent)};
}

Task<Answer<Reply>> RunOnce(Request request, Pipeline::Runner run) {
  // With no key of its own, it could be taken for the retry of an earlier job that is like it.
  if (request.idempotency_key.empty() && request.caller.billing() != job::v1::BILLING_INTERNAL)
    request.idempotency_key = crypto::RandomUuid();
  Answer<Reply> reply = co_await run(request);
  std::optional<Problem> owed;
  for (int tries = 1; IsPaidAndNotRun(reply); ++tries) {
    owed = reply.error();
    if (tries == kCollectingTries) break;
    co_await Sleep(kCollectingPause);
    reply = co_await run(request);
  }
  if (reply) reply->MarkDelivered();
  if (reply || (!owed && reply.error().code() != "result_pending")) co_return reply;
  if (KindOf(reply.error()) == ProblemKind::kGone) co_return reply;
  Problem final = reply.error();
  final.set_status(500);
  final.clear_retry_after();
  final.set_detail(
      absl::StrCat("Tollbox failed after this job may have been paid for (", final.code(),
                   "). What was paid for and gave no result is refunded within about a day."));
  co_return std::unexpected(std::move(final));
}

Task<Answer<Sandbox>> Sandbox::Authenticate(const Backend& backend, const Origin& origin,
                                            TokenKind kind) {
  const std::string_view header =
      kind == TOKEN_KIND_ACCESS ? "x-access-token" : "e2b-traffic-access-token";
  const SessionRef named = {.id = std::string(FindHeader(origin.headers, "e2b-sandbox-id")),
                            .token = std::string(FindHeader(origin.headers, header)),
                            .token_kind = kind};
  Answer<Session> session = co_await backend.client.Find(job::v1::Caller(), named);
  if (!session && KindOf(session.error()) == ProblemKind::kNotFound) {
    co_return Refuse(ProblemKind::kUnauthenticated, "sandbox_token_required",
                     absl::StrCat("Send the token that creating the sandbox or connecting to it "
                                  "gave, as ",
                                  header, "."));
  }
  CO_RETURN_IF_REFUSED(session);
  if (origin.ticket && IsOpen(*session)) {
    if (kind == TOKEN_KIND_ACCESS) origin.ticket->NoteCaller(session->owner());
    origin.ticket->NoteSessionTraffic();
  }
  co_return Sandbox(backend, origin, *std::move(session));
}

Task<Answer<Sandbox>> Sandbox::Enter(const Backend& backend, const Origin& origin, TokenKind kind) {
  Answer<Sandbox> sandbox = co_await Authenticate(backend, origin, kind);
  CO_RETURN_IF_REFUSED(sandbox);
  CO_RETURN_IF_REFUSED(co_await sandbox->Wake());
  co_return sandbox;
}

Answer<> Sandbox::CheckRunning() const {
  if (ResumesUnasked(session_)) return {};
  const bool is_paused = session_.state() == STATE_PAUSED && CauseOfRollback(session_).IsNull();
  if (!is_paused && session_.sandbox_plan() != SANDBOX_PLAN_PAUSE) return CheckActive(session_);
  return Refuse(ProblemKind::kConflict, "session_paused",
                "This sandbox is paused. Connect to it to resume it.");
}

Task<Answer<>> Sandbox::Wake() {
  const Answer<> running = CheckRunning();
  const SdkOptions options = session_.terms().sdk();
  if (running || running.error().code() != "session_paused" || !options.auto_resume())
    co_return running;
  co_return co_await Resume(std::max(rpc::FromProto(options.timeout()), kLeastAutoResumeTime),
                            /*keep_processes=*/true);
}

Task<Answer<>> Sandbox::SetTimeout(absl::Duration timeout, bool may_shorten) {
  timeout = std::min(timeout, operations::kLongestSession);
  CO_RETURN_IF_REFUSED(co_await backend_.client.SetTimeout(session_, timeout, may_shorten));
  // A whole period more must fit in the day, or each keep-alive would pay for a part of one.
  const absl::Duration lacking =
      std::min(timeout, operations::kLongestSession - operations::kSessionPeriod) - paid_time();
  if (lacking < absl::Seconds(1)) co_return {};

  const int64_t seconds = absl::ToInt64Seconds(absl::Ceil(lacking, operations::kSessionPeriod));
  Request extension = JobRequest(operations::SandboxExtend(), {{"ttlSeconds", seconds}});
  // So that keep-alives which race buy the time once.
  extension.idempotency_key = absl::StrCat(session_.id(), " after ", session_.buy_time().seconds(),
                                           ".", session_.buy_time().nanos(), " for ", seconds);
  CO_RETURN_IF_REFUSED(co_await Run(std::move(extension)));
  co_return co_await backend_.client.SetTimeout(session_, timeout, /*may_shorten=*/true);
}

Task<Answer<>> Sandbox::Resume(absl::Duration timeout, bool keep_processes) {
  const SessionClient& client = backend_.client;
  // Or the pause that is due might land on it after it has been given more time.
  if (session_.state() == STATE_ACTIVE)
    CO_RETURN_IF_REFUSED(co_await client.Pause(session_, PAUSE_BY_OWNER));
  const bool has_expired = rpc::FromProto(session_.time_left()) == absl::ZeroDuration();
  if (!keep_processes || (has_expired && session_.terms().sdk().expiry_ends_processes()))
    co_await client.EndProcesses(session_);
  if (session_.pause() == PAUSE_BY_OWNER) timeout += kResumeCost;
  CO_RETURN_IF_REFUSED(co_await SetTimeout(timeout, /*may_shorten=*/true));
  CO_RETURN_IF_REFUSED(co_await sessions().Resume(access()));
  co_return co_await Refresh();
}

Request Sandbox::JobRequest(const operations::Operation& operation, json::Object arguments) const {
  return e2b::JobRequest(backend_, origin_, access().caller, operation, std::move(arguments));
}

Task<Answer<Reply>> Sandbox::Run(Request request) const {
  return RunOnce(std::move(request), [&sessions = sessions(), id = session_.id()](Request job) {
    return sessions.Run(std::move(job), {.id = id});
  });
}

absl::Duration Sandbox::paid_time() const {
  return rpc::FromProto(session_.time_left()) + rpc::FromProto(session_.spare_time());
}

SessionAccess Sandbox::access() const {
  SessionAccess access = {origin_, session_.owner(), {.id = session_.id()}};
  access.caller.set_address(origin_.address);
  return access;
}

}  // namespace tollbox::gateway::e2b
