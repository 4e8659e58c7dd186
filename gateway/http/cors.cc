#include "gateway/http/cors.h"

namespace tollbox::gateway::http {
namespace {

constexpr std::string_view kAskedMethod = "access-control-request-method";

// The headers are echoed because a wildcard does not cover Authorization.
Task<Answer<Response>> Allow(Request request) {
  const auto asked = [&](std::string_view name) {
    return std::string(FindHeader(request.origin.headers, name));
  };
  co_return Response{
      .headers = {{"Access-Control-Allow-Methods", asked(kAskedMethod)},
                  {"Access-Control-Allow-Headers", asked("access-control-request-headers")},
                  {"Access-Control-Max-Age", "7200"}}};
}

}  // namespace

const Route* MatchPreflight(std::string_view method, const Request& request) {
  static const Route& preflight = *new Route{"OPTIONS", "preflight", 0, Allow};
  const bool asks = !FindHeader(request.origin.headers, kAskedMethod).empty();
  return method == "OPTIONS" && asks ? &preflight : nullptr;
}

}  // namespace tollbox::gateway::http
