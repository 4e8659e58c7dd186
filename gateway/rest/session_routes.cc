#include <absl/strings/numbers.h>

#include "common/rpc/time.h"
#include "gateway/request/qualify.h"
#include "gateway/rest/job_exchange.h"
#include "gateway/rest/routes.h"
#include "gateway/rest/session_exchange.h"
#include "libs/text/text.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::rest {
namespace {

using operations::Operation;

Responding RunSessionJob(Pipeline& pipeline, Sessions& sessions, const Operation* operation,
                         http::Request received) {
  const std::string id = received.first_parameter;
  // Where an empty body will do, the session must be sound to get an offer.
  const bool probes = !operation->in_session || !operation->schema["required"].IsNull() ||
                      FindHeader(received.origin.headers, "x-session-token").empty();
  Answer<Request> request =
      co_await ReadJobRequest(pipeline, probes ? operation : nullptr, std::move(received));
  CO_RETURN_IF_REFUSED(request);
  Answer<SessionRef> session =
      operation->in_session ? SessionOf(request->caller, request->origin, id) : SessionRef();
  CO_RETURN_IF_REFUSED(session);
  request->operation = operation;
  request->call.arguments = request->sent;
  request->redacted = operation->Redact(request->sent);
  request->warnings.append_range(IgnoredArguments(*operation, request->sent));
  co_return co_await RespondWith(
      pipeline, *std::move(request),
      [&sessions, named = *session](Request job) { return sessions.Run(std::move(job), named); });
}

Responding ReadCommand(Sessions& sessions, bool kill, SessionAccess access,
                       http::Request received) {
  Answer<int64_t> out = Count(received, "stdoutOffset"), err = Count(received, "stderrOffset"),
                  wait_ms = Count(received, "waitMs");
  for (Answer<int64_t>* count : {&out, &err, &wait_ms}) CO_RETURN_IF_REFUSED(*count);
  sandbox::v1::ReadCommandRequest request;
  request.set_command_id(text::ToValidUtf8(received.parameter));
  request.set_stdout_offset(*out);
  request.set_stderr_offset(*err);
  *request.mutable_wait() = rpc::ToProto(absl::Milliseconds(*wait_ms));
  request.set_kill(kill);
  if (kill || !WantsEvents(access.origin))
    co_return co_await Show(sessions.ReadCommand(access, request));
  co_return (co_await sessions.FollowCommand(access, request)).transform(FollowEvents);
}

Responding ControlCommand(Sessions& sessions, const Control* control, SessionAccess access,
                          http::Request received) {
  Answer<json::Value> body = ParseRequest(received.body, "The body");
  CO_RETURN_IF_REFUSED(body);
  co_return co_await Show(
      sessions.ControlCommand(access, received.parameter, *control, *std::move(body)));
}

Responding ClosePort(Sessions& sessions, SessionAccess access, http::Request received) {
  uint32_t port = 0;
  if (absl::SimpleAtoi(received.parameter, &port))
    co_return co_await Show(sessions.ClosePort(access, port));
  co_return Refuse(ProblemKind::kInvalid, "invalid_request", "port must be a number.");
}

}  // namespace

void AddSessionRoutes(http::Router& router, Pipeline& pipeline, Sessions& sessions) {
  for (const Operation* operation : operations::SessionOperations()) {
    if (operation->route.empty()) continue;
    router.Add({"POST", operation->route, kMaxJsonBytes,
                std::bind_front(RunSessionJob, std::ref(pipeline), std::ref(sessions), operation)});
  }
  const auto show = [&](Sessions::View (Sessions::*action)(SessionAccess)) {
    return [&sessions, action](SessionAccess access, const http::Request&) {
      return Show((sessions.*action)(std::move(access)));
    };
  };
  const auto add = [&](std::string method, const std::string& path, SessionHandler handler,
                       Inputs inputs = {}, size_t max_body_bytes = kIgnoredBodyBytes) {
    router.Add({std::move(method), "/sessions/{id}" + path, max_body_bytes,
                InSession(pipeline, std::move(handler), std::move(inputs))});
  };
  router.Add({"GET", "/sessions", 0, ForCaller(pipeline, show(&Sessions::List))});
  add("GET", "", show(&Sessions::Get));
  add("DELETE", "", show(&Sessions::Stop));
  add("POST", "/pause", show(&Sessions::Pause));
  add("POST", "/resume", show(&Sessions::Resume));
  add("DELETE", "/ports/{port}", std::bind_front(ClosePort, std::ref(sessions)));
  add("GET", "/commands", show(&Sessions::ListCommands));
  const Inputs poll = {.query = {"stdoutOffset", "stderrOffset", "waitMs"}};
  add("GET", "/commands/{commandId}",
      std::bind_front(ReadCommand, std::ref(sessions), /*kill=*/false), poll);
  add("DELETE", "/commands/{commandId}",
      std::bind_front(ReadCommand, std::ref(sessions), /*kill=*/true), poll);
  for (const Control* control : {&InputControl(), &SignalControl(), &ResizeControl()}) {
    add("POST", "/commands/{commandId}/" + control->name,
        std::bind_front(ControlCommand, std::ref(sessions), control), {.body = control->schema},
        kMaxJsonBytes);
  }
}

}  // namespace tollbox::gateway::rest
