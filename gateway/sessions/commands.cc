#include "common/rpc/time.h"
#include "gateway/overload/admission.h"
#include "gateway/overload/reply_memory.h"
#include "gateway/sessions/sessions.h"
#include "gateway/sessions/views.h"
#include "libs/text/text.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;

constexpr absl::Duration kLongestWait = absl::Seconds(50);
constexpr absl::Duration kKillingTime = absl::Seconds(20);
// How soon a follower notices a pause, a hang-up or our own stop.
constexpr absl::Duration kFollowingWait = absl::Seconds(2);
// So little that a follower needs no memory set aside.
constexpr int64_t kFollowedBytes = 16 << 10;

struct Following {
  Task<Answer<ReadCommandResponse>> Next() {
    if (!allowed) {
      co_return Refuse(
          ProblemKind::kUnavailable, "unavailable",
          "This gateway is stopping. Follow the command again from your last offsets.");
    }
    auto read = co_await client.Use(
        session, [&] { return client.Ask<ReadCommandResponse>(session, request); });
    CO_RETURN_IF_REFUSED(read);
    // A paused command is silent too.
    if (read->stdout_offset() == request.stdout_offset() &&
        read->stderr_offset() == request.stderr_offset()) {
      CO_RETURN_IF_REFUSED(co_await client.Refresh(session));
    }
    request.set_stdout_offset(read->stdout_offset());
    request.set_stderr_offset(read->stderr_offset());
    *request.mutable_wait() = rpc::ToProto(kFollowingWait);
    co_return read;
  }

  const SessionClient& client;
  const std::atomic<bool>& allowed;
  Session session;
  ReadCommandRequest request;
};

Sessions::View NextView(std::string command_id, Sessions::Source<ReadCommandResponse> output) {
  Answer<ReadCommandResponse> read = co_await output();
  CO_RETURN_IF_REFUSED(read);
  co_return ViewOf(command_id, *read);
}

}  // namespace

Sessions::View Sessions::ListCommands(SessionAccess access) {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  CO_RETURN_IF_REFUSED(session);
  auto listed = co_await client_.Use(
      *session, [&] { return client_.Ask<ListCommandsResponse>(*session, ListCommandsRequest()); });
  CO_RETURN_IF_REFUSED(listed);
  co_return NoteResume(*session, ViewOf(*listed));
}

Sessions::View Sessions::ReadCommand(SessionAccess access, ReadCommandRequest request) {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  CO_RETURN_IF_REFUSED(session);
  const auto ask = [&](const ReadCommandRequest& question) {
    return client_.Use(*session, [&] {
      return client_.Ask<ReadCommandResponse>(*session, question,
                                              rpc::FromProto(question.wait()) + kCallTimeout);
    });
  };
  const absl::Duration wait =
      request.kill() ? kKillingTime : std::min(rpc::FromProto(request.wait()), kLongestWait);
  if (wait > absl::ZeroDuration()) {
    // It asks for no output, so that a poll holds no memory while it waits.
    ReadCommandRequest await_end = request;
    await_end.set_stdout_offset(INT64_MAX);
    await_end.set_stderr_offset(INT64_MAX);
    *await_end.mutable_wait() = rpc::ToProto(wait);
    CO_RETURN_IF_REFUSED(co_await ask(await_end));
  }
  request.clear_wait();
  request.clear_kill();
  ReplyMemory& memory = ReplyMemoryOf(access.origin);
  const job::v1::Caller caller = ActingCaller(access.caller, *session);
  CO_RETURN_IF_REFUSED(co_await memory.ReservePoll(caller));
  auto read = co_await ask(request);
  CO_RETURN_IF_REFUSED(read);
  CO_RETURN_IF_REFUSED(co_await memory.ReserveReply(caller, read->outcome()));
  co_return NoteResume(*session, ViewOf(request.command_id(), *read));
}

Task<Answer<Sessions::Follower>> Sessions::FollowCommand(SessionAccess access,
                                                         ReadCommandRequest request) {
  auto output = co_await FollowOutput(std::move(access), request);
  CO_RETURN_IF_REFUSED(output);
  co_return std::bind_front(NextView, request.command_id(), *std::move(output));
}

Task<Answer<Sessions::Source<ReadCommandResponse>>> Sessions::FollowOutput(
    SessionAccess access, ReadCommandRequest request) {
  Answer<Session> session = co_await client_.Find(access.caller, access.session);
  CO_RETURN_IF_REFUSED(session);
  request.clear_wait();
  request.set_wake_on_output(true);
  request.set_max_bytes(kFollowedBytes);
  const auto following =
      std::make_shared<Following>(client_, following_, *std::move(session), std::move(request));
  co_return co_await ReadAhead<ReadCommandResponse>(std::bind_front(&Following::Next, following));
}

// A session that has a process counts as unsaved, so iam-svc need not hear of these.
Sessions::View Sessions::ControlCommand(SessionAccess access, std::string command_id,
                                        const Control& control, json::Value arguments) {
  ControlCommandRequest request;
  absl::Status read = operations::CheckSchema(control.schema, arguments);
  if (read.ok()) read = control.read(arguments, request);
  if (!read.ok()) co_return Refuse(ProblemKind::kInvalid, "invalid_request", read.message());
  request.set_command_id(text::ToValidUtf8(command_id));
  Answer<Session> session = co_await (
      request.has_input() ? Enter(access, operations::SandboxInput(),
                                  json::Object{{"bytes", request.input().content().size()}})
                          : client_.Find(access.caller, access.session));
  CO_RETURN_IF_REFUSED(session);
  CO_RETURN_IF_REFUSED(co_await client_.Use(
      *session, [&] { return client_.Ask<ControlCommandResponse>(*session, request); }));
  // People type faster than strangers may ask.
  if (access.origin.ticket) access.origin.ticket->NoteSessionTraffic();
  co_return NoteResume(*session, json::Object{{"commandId", request.command_id()}});
}

}  // namespace tollbox::gateway
