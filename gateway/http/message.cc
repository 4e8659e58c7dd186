#include "gateway/http/message.h"

#include "libs/json/json.h"

namespace tollbox::gateway::http {

Response TextResponse(std::string body, std::string_view content_type) {
  return {.headers = {{"Content-Type", std::string(content_type)}}, .body = std::move(body)};
}

Response JsonResponse(const json::Value& body) {
  return TextResponse(json::Write(body), "application/json");
}

Response ProblemResponse(const Problem& problem) {
  json::Value body = json::Object{
      {"status", problem.status()}, {"code", problem.code()}, {"detail", problem.detail()}};
  if (const auto fields = json::Parse(problem.fields_json()); fields.ok() && fields->AsObject()) {
    for (const auto& [name, value] : *fields->AsObject()) body.Set(name, value);
  }
  Response response = TextResponse(json::Write(body), "application/problem+json");
  response.status = problem.status();
  if (problem.has_retry_after()) {
    const int64_t seconds = problem.retry_after().seconds() + (problem.retry_after().nanos() > 0);
    response.headers.emplace_back("Retry-After", std::to_string(seconds));
  }
  if (problem.status() == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  for (const job::v1::Header& header : problem.headers()) {
    response.headers.emplace_back(header.name(), header.value());
  }
  return response;
}

}  // namespace tollbox::gateway::http
