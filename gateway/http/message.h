#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "common/async/task.h"
#include "gateway/request/request.h"
#include "operations/problem.h"

namespace tollbox::gateway::http {

struct Request {
  Origin origin;
  // What the route's last {placeholder} matched, and its first.
  std::string parameter;
  std::string first_parameter;
  // What follows the "?", as it was sent.
  std::string query;
  std::string body;
  // Set if the route streams its body, and `body` is only the start. It gives each further piece,
  // and then an empty one.
  std::function<Task<Answer<std::string>>()> rest_of_body;
  // The whole body's size. Where the client has not told it, the most that it may come to.
  size_t body_bytes = 0;
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
  // If set, the body is streamed: this gives each piece in turn, and then nothing.
  std::function<Task<std::optional<std::string>>()> next_piece;
  // A streamed body's size, if that is known. One that falls short breaks the connection.
  std::optional<size_t> streamed_bytes;
  // Asked after the last piece of a body whose size was not known. No breaks the connection.
  std::function<bool()> is_whole;
  // Called once all of it was written to a client that is still there.
  std::function<void()> on_delivered;
};

Response TextResponse(std::string body,
                      std::string_view content_type = "text/plain; charset=utf-8");
Response JsonResponse(const json::Value& body);
// RFC 9457.
Response ProblemResponse(const Problem& problem);

}  // namespace tollbox::gateway::http
