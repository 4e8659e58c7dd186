#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/rpc/time.h"
#include "gateway/rest/job_exchange.h"
#include "gateway/rest/routes.h"
#include "gateway/sessions/views.h"
#include "libs/text/text.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::rest {
namespace {

using operations::Operation;
using Responding = Task<Answer<http::Response>>;

struct Door {
  const Pipeline& pipeline;
  Sessions& sessions;
};

// A percent sign that starts no escape stands for itself.
std::string Unescape(std::string_view escaped) {
  std::string plain, byte;
  while (!escaped.empty()) {
    const bool is_escape = escaped.size() >= 3 && escaped[0] == '%' &&
                           absl::HexStringToBytes(escaped.substr(1, 2), &byte);
    plain += is_escape ? byte[0] : escaped[0];
    escaped.remove_prefix(is_escape ? 3 : 1);
  }
  return plain;
}

std::optional<std::string_view> Option(const http::Request& received, std::string_view name) {
  for (const std::string_view pair : absl::StrSplit(received.query, '&')) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(pair, absl::MaxSplits('=', 1));
    if (parts.first == name) return parts.second;
  }
  return std::nullopt;
}

// Zero if it is absent.
Answer<int64_t> Count(const http::Request& received, std::string_view name) {
  int64_t count = 0;
  if (absl::SimpleAtoi(Option(received, name).value_or("0"), &count) && count >= 0) return count;
  return Refuse(ProblemKind::kInvalid, "invalid_request",
                absl::StrCat(name, " must be a whole number, 0 or more."));
}

Answer<SessionRef> SessionOf(const http::Request& received) {
  const std::string_view token = FindHeader(received.origin.headers, "x-session-token");
  if (token.empty()) {
    return Refuse(ProblemKind::kUnauthenticated, "session_token_required",
                  "Send the sessionToken that POST /sessions gave, as X-Session-Token.");
  }
  return SessionRef{.id = received.first_parameter, .token = std::string(token)};
}

Task<Answer<SessionAccess>> AccessOf(Door door, const http::Request& received) {
  Answer<job::v1::Caller> caller = co_await door.pipeline.Identify(received.origin);
  CO_RETURN_IF_REFUSED(caller);
  Answer<SessionRef> session = SessionOf(received);
  CO_RETURN_IF_REFUSED(session);
  co_return SessionAccess{received.origin, *std::move(caller), *std::move(session)};
}

Responding RunSessionJob(Door door, const Operation* operation, http::Request received) {
  const Answer<SessionRef> session = operation->in_session ? SessionOf(received) : SessionRef();
  const bool streams = operation == &operations::SandboxExec() &&
                       absl::StrContainsIgnoreCase(FindHeader(received.origin.headers, "accept"),
                                                   "text/event-stream");
  // An empty body will do for an extension, and then its session must be sound to get an offer.
  const bool probes = !session || operation != &operations::SandboxExtend();
  Answer<Request> request =
      co_await ReadJobRequest(door.pipeline, probes ? operation : nullptr, std::move(received));
  CO_RETURN_IF_REFUSED(request);
  CO_RETURN_IF_REFUSED(Answer<SessionRef>(session));
  request->operation = operation;
  request->call.arguments = request->sent;
  request->redacted = operation->Redact(request->sent);
  if (streams) co_return co_await StreamEvents(*request, door.sessions.Stream(*request, *session));
  Answer<Reply> reply = co_await door.sessions.Run(*request, *session);
  CO_RETURN_IF_REFUSED(reply);
  co_return JobResponse(*request, *std::move(reply));
}

Responding ListSessions(Door door, http::Request received) {
  Answer<job::v1::Caller> caller = co_await door.pipeline.Identify(received.origin);
  CO_RETURN_IF_REFUSED(caller);
  Answer<std::vector<Session>> sessions = co_await door.sessions.List(*caller);
  CO_RETURN_IF_REFUSED(sessions);
  json::Array views;
  for (const Session& session : *sessions) views.push_back(ViewOf(session));
  co_return http::JsonResponse(json::Object{{"sessions", std::move(views)}});
}

Responding Show(Door door, Task<Answer<Session>> (Sessions::*action)(SessionAccess),
                http::Request received) {
  Answer<SessionAccess> access = co_await AccessOf(door, received);
  CO_RETURN_IF_REFUSED(access);
  Answer<Session> session = co_await (door.sessions.*action)(*access);
  CO_RETURN_IF_REFUSED(session);
  co_return http::JsonResponse(ViewOf(*session));
}

Responding ReadCommand(Door door, bool kill, http::Request received) {
  Answer<SessionAccess> access = co_await AccessOf(door, received);
  CO_RETURN_IF_REFUSED(access);
  Answer<int64_t> out = Count(received, "stdoutOffset"), err = Count(received, "stderrOffset"),
                  wait_ms = Count(received, "waitMs");
  for (Answer<int64_t>* count : {&out, &err, &wait_ms}) CO_RETURN_IF_REFUSED(*count);
  sandbox::v1::ReadCommandRequest request;
  request.set_command_id(text::ToValidUtf8(received.parameter));
  request.set_stdout_offset(*out);
  request.set_stderr_offset(*err);
  *request.mutable_wait() = rpc::ToProto(absl::Milliseconds(*wait_ms));
  request.set_kill(kill);
  auto command = co_await door.sessions.ReadCommand(*access, request);
  CO_RETURN_IF_REFUSED(command);
  co_return http::JsonResponse(ViewOf(request.command_id(), *command));
}

Responding WriteFile(Door door, http::Request received) {
  Answer<SessionAccess> access = co_await AccessOf(door, received);
  CO_RETURN_IF_REFUSED(access);
  bool append = false;
  if (!absl::SimpleAtob(Option(received, "append").value_or("false"), &append)) {
    co_return Refuse(ProblemKind::kInvalid, "invalid_request", "append must be true or false.");
  }
  const std::string path = Unescape(received.parameter);
  Upload upload{.path = path,
                .append = append,
                .content = std::move(received.body),
                .rest = std::move(received.rest_of_body),
                .bytes = received.body_bytes};
  Answer<int64_t> size = co_await door.sessions.WriteFile(*access, std::move(upload));
  CO_RETURN_IF_REFUSED(size);
  co_return http::JsonResponse(
      json::Object{{"path", *operations::WorkspacePath(path)}, {"bytes", *size}});
}

// The status has left, so a failure can only cut the body short.
Task<std::optional<std::string>> NextPieceOf(std::shared_ptr<Download> download) {
  std::string piece = (co_await download->Next()).value_or("");
  co_return piece.empty() ? std::nullopt : std::optional(std::move(piece));
}

Responding ReadFile(Door door, bool has_path, http::Request received) {
  Answer<SessionAccess> access = co_await AccessOf(door, received);
  CO_RETURN_IF_REFUSED(access);
  Answer<int64_t> offset = Count(received, "offset"), length = Count(received, "length");
  for (Answer<int64_t>* count : {&offset, &length}) CO_RETURN_IF_REFUSED(*count);
  sandbox::v1::ReadFileRequest request;
  if (has_path) request.set_path(Unescape(received.parameter));
  request.set_offset(*offset);
  request.set_length(*length);
  auto opened = co_await door.sessions.OpenFile(*access, request);
  CO_RETURN_IF_REFUSED(opened);
  const sandbox::v1::ReadFileResponse& found = (*opened)->found();
  if (found.entry().type() == sandbox::v1::ENTRY_TYPE_FOLDER) {
    co_return http::JsonResponse(ViewOf(*operations::WorkspacePath(request.path()), found));
  }
  // Never a type that a browser would run.
  http::Response response = http::TextResponse("", "application/octet-stream");
  response.streamed_bytes = (*opened)->bytes();
  response.next_piece = std::bind_front(NextPieceOf, *opened);
  co_return response;
}

}  // namespace

void AddSessionRoutes(http::Router& router, const Pipeline& pipeline, Sessions& sessions) {
  const auto bound = [door = Door{pipeline, sessions}](auto handler, auto... more) {
    return std::bind_front(handler, door, more...);
  };
  for (const Operation* operation : operations::SessionOperations()) {
    if (operation->route.empty()) continue;
    router.Add({"POST", operation->route, kMaxJsonBytes, bound(RunSessionJob, operation)});
  }
  router.Add({"GET", "/sessions", 0, bound(ListSessions)});
  router.Add({"GET", "/sessions/{id}", 0, bound(Show, &Sessions::Get)});
  // Some clients send `{}` with every request.
  router.Add({"DELETE", "/sessions/{id}", 1 << 10, bound(Show, &Sessions::Stop)});
  router.Add({"GET", "/sessions/{id}/commands/{commandId}", 0, bound(ReadCommand, false)});
  router.Add({"DELETE", "/sessions/{id}/commands/{commandId}", 1 << 10, bound(ReadCommand, true)});
  router.Add({"GET", "/sessions/{id}/files", 0, bound(ReadFile, false)});
  router.Add({"GET", "/sessions/{id}/files/{path}", 0, bound(ReadFile, true)});
  router.Add({"PUT", "/sessions/{id}/files/{path}", operations::kMaxSessionFileBytes,
              bound(WriteFile), /*streams_body=*/true});
}

}  // namespace tollbox::gateway::rest
