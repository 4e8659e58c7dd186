#pragma once

#include <optional>
#include <string_view>

#include "gateway/http/message.h"
#include "gateway/sessions/sessions.h"

// What the routes of sessions, their files and their snapshots share.
namespace tollbox::gateway::rest {

// Some clients send `{}` with every request.
inline constexpr size_t kIgnoredBodyBytes = 1 << 10;

using Responding = Task<Answer<http::Response>>;
using SessionHandler = std::function<Responding(SessionAccess access, http::Request received)>;

// What a route reads. Whatever else it is sent is named in the reply's warnings.
struct Inputs {
  std::vector<std::string> query;
  // The body's schema, or null if the body is content.
  json::Value body = json::Object{{"properties", json::Object()}};
};

// A handler for a route below /sessions/{id}, which takes the session's token or its key.
std::function<Responding(http::Request)> InSession(const Pipeline& pipeline, SessionHandler handler,
                                                   Inputs inputs = {});
// For a route that names no session.
std::function<Responding(http::Request)> ForCaller(const Pipeline& pipeline,
                                                   SessionHandler handler);

Answer<SessionRef> SessionOf(const job::v1::Caller& caller, const Origin& origin, std::string id);

Responding Show(Sessions::View view);
// Bytes, never under a type that a browser would run. A failure can only cut them short.
http::Response BytesResponse(std::string_view content_type, int64_t bytes, Sessions::Pieces next);

std::optional<std::string_view> Option(const http::Request& received, std::string_view name);
// Zero if it is absent.
Answer<int64_t> Count(const http::Request& received, std::string_view name);

}  // namespace tollbox::gateway::rest
