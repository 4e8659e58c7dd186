#include "gateway/e2b/refusals.h"

#include <absl/strings/str_cat.h>

namespace tollbox::gateway::e2b {
namespace {

constexpr int kBadGateway = 502;

struct ConnectCode {
  std::string_view word;
  int status;
};

ConnectCode ConnectCodeOf(const Problem& problem) {
  if (IsNotRunning(problem)) return {"unavailable", kBadGateway};
  if (problem.code() == "already_exists") return {"already_exists", 409};
  // clang-format off
  switch (KindOf(problem)) {
    case ProblemKind::kInvalid: case ProblemKind::kTooLarge: return {"invalid_argument", 400};
    case ProblemKind::kUnauthenticated: return {"unauthenticated", 401};
    case ProblemKind::kDenied: return {"permission_denied", 403};
    case ProblemKind::kNotFound: return {"not_found", 404};
    case ProblemKind::kTooSlow: return {"deadline_exceeded", 504};
    case ProblemKind::kRateLimited: return {"resource_exhausted", 429};
    case ProblemKind::kUnsupported: return {"unimplemented", 501};
    // The SDKs take "unavailable" for a sandbox that has timed out.
    case ProblemKind::kUnavailable: return {"aborted", 409};
    default: return {"failed_precondition", 400};
  }
  // clang-format on
}

// The SDKs look for the first words.
std::string MessageInSandbox(const Problem& problem) {
  return absl::StrCat(IsNotRunning(problem) ? "The sandbox was not found running. " : "",
                      problem.detail());
}

http::Response ErrorResponse(int status, const json::Value& body, const Problem& problem) {
  http::Response response = http::JsonResponse(body);
  response.status = status;
  if (problem.has_retry_after())
    response.headers.emplace_back("Retry-After", absl::StrCat(problem.retry_after().seconds()));
  return response;
}

}  // namespace

std::unexpected<Problem> NotOffered(std::string_view feature, std::string_view cure) {
  return Refuse(ProblemKind::kUnsupported, "not_offered",
                absl::StrCat("Tollbox does not offer ", feature, ". ", cure));
}

std::unexpected<Problem> Invalid(std::string_view detail) {
  return Refuse(ProblemKind::kInvalid, "invalid_request", detail);
}

bool IsNotRunning(const Problem& problem) {
  return problem.code().starts_with("session_") &&
         (KindOf(problem) == ProblemKind::kGone || KindOf(problem) == ProblemKind::kConflict);
}

http::Response ApiRefusal(const Problem& problem) {
  const bool has_ended = IsNotRunning(problem) && KindOf(problem) == ProblemKind::kGone;
  const int status = has_ended ? 404 : problem.status();
  return ErrorResponse(status, json::Object{{"code", status}, {"message", problem.detail()}},
                       problem);
}

http::Response SandboxRefusal(const Problem& problem) {
  const int status = IsNotRunning(problem) ? kBadGateway : problem.status();
  return ErrorResponse(
      status, json::Object{{"code", status}, {"message", MessageInSandbox(problem)}}, problem);
}

http::Response CallRefusal(const Problem& problem) {
  return ErrorResponse(ConnectCodeOf(problem).status, ConnectError(problem), problem);
}

json::Value ConnectError(const Problem& problem) {
  return json::Object{{"code", ConnectCodeOf(problem).word},
                      {"message", MessageInSandbox(problem)}};
}

}  // namespace tollbox::gateway::e2b
