#include <absl/strings/str_cat.h>

#include "gateway/rest/routes.h"

namespace tollbox::gateway::rest {
namespace {

Task<Answer<http::Response>> Alive(http::Request) { co_return http::TextResponse("ok\n"); }

Task<Answer<http::Response>> Ready(const Services& services, http::Request) {
  for (const auto& [service, status] : co_await services.CheckHealth()) {
    if (status.ok()) continue;
    co_return Refuse(503, "unavailable",
                     absl::StrCat("The ", service, " service is not serving. See its log."));
  }
  co_return http::TextResponse("ok\n");
}

}  // namespace

void AddHealthRoutes(http::Router& router, const Services& services) {
  router.Add({"GET", "/healthz", 0, Alive});
  router.Add({"GET", "/readyz", 0, std::bind_front(Ready, std::cref(services))});
}

}  // namespace tollbox::gateway::rest
