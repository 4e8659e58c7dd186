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
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
  // If set, the body is streamed: this gives each piece in turn, and then nothing.
  std::function<Task<std::optional<std::string>>()> next_piece;
  // Called once all of it was written to a client that is still there.
  std::function<void()> on_delivered;
};

Response TextResponse(std::string body,
                      std::string_view content_type = "text/plain; charset=utf-8");
Response JsonResponse(const json::Value& body);
// RFC 9457.
Response ProblemResponse(const Problem& problem);

}  // namespace tollbox::gateway::http
