#include "gateway/rest/session_exchange.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "gateway/rest/warnings.h"
#include "libs/json/json.h"
#include "operations/schema.h"

namespace tollbox::gateway::rest {
namespace {

Responding ServeAccess(const Pipeline& pipeline, bool names_session, SessionHandler handler,
                       Inputs inputs, http::Request received) {
  Answer<job::v1::Caller> caller = co_await pipeline.Identify(received.origin);
  CO_RETURN_IF_REFUSED(caller);
  Answer<SessionRef> session =
      SessionRef{.token = std::string(FindHeader(received.origin.headers, "x-session-token"))};
  if (names_session) session = SessionOf(*caller, received.origin, received.first_parameter);
  CO_RETURN_IF_REFUSED(session);
  SessionAccess access{received.origin, *std::move(caller), *std::move(session)};
  std::vector<std::string> warnings = IgnoredInQuery(received.query, inputs.query);
  if (!inputs.body.IsNull()) {
    warnings.append_range(
        operations::DescribeIgnored(inputs.body, json::Parse(received.body).value_or(nullptr)));
  }
  Answer<http::Response> response = co_await handler(std::move(access), std::move(received));
  if (response) AddWarnings(warnings, *response);
  co_return response;
}

Task<std::optional<std::string>> NextPieceOf(Sessions::Pieces next) {
  std::string piece = (co_await next()).value_or("");
  co_return piece.empty() ? std::nullopt : std::optional(std::move(piece));
}

}  // namespace

std::function<Responding(http::Request)> InSession(const Pipeline& pipeline, SessionHandler handler,
                                                   Inputs inputs) {
  return std::bind_front(ServeAccess, std::cref(pipeline), /*names_session=*/true,
                         std::move(handler), std::move(inputs));
}

std::function<Responding(http::Request)> ForCaller(const Pipeline& pipeline,
                                                   SessionHandler handler) {
  return std::bind_front(ServeAccess, std::cref(pipeline), /*names_session=*/false,
                         std::move(handler), Inputs());
}

Answer<SessionRef> SessionOf(const job::v1::Caller& caller, const Origin& origin, std::string id) {
  const std::string_view token = FindHeader(origin.headers, "x-session-token");
  if (token.empty() && caller.key_id().empty()) {
    return Refuse(ProblemKind::kUnauthenticated, "session_token_required",
                  "Send the sessionToken that POST /sessions gave, as X-Session-Token, or the key "
                  "that started the session.");
  }
  return SessionRef{.id = std::move(id), .token = std::string(token)};
}

Responding Show(Sessions::View view) { co_return (co_await view).transform(http::JsonResponse); }

http::Response BytesResponse(std::string_view content_type, int64_t bytes, Sessions::Pieces next) {
  http::Response response = http::TextResponse("", content_type);
  response.streamed_bytes = bytes;
  response.next_piece = std::bind_front(NextPieceOf, std::move(next));
  return response;
}

std::optional<std::string_view> Option(const http::Request& received, std::string_view name) {
  for (const std::string_view pair : absl::StrSplit(received.query, '&')) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(pair, absl::MaxSplits('=', 1));
    if (parts.first == name) return parts.second;
  }
  return std::nullopt;
}

Answer<int64_t> Count(const http::Request& received, std::string_view name) {
  int64_t count = 0;
  if (absl::SimpleAtoi(Option(received, name).value_or("0"), &count) && count >= 0) return count;
  return Refuse(ProblemKind::kInvalid, "invalid_request",
                absl::StrCat(name, " must be a whole number, 0 or more."));
}

}  // namespace tollbox::gateway::rest
