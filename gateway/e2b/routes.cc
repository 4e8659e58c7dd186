#include "gateway/e2b/routes.h"

#include "gateway/e2b/exchange.h"
#include "gateway/e2b/refusals.h"

namespace tollbox::gateway::e2b {
namespace {

Responding RefuseByName(std::string_view feature, std::string_view cure, const http::Request&) {
  co_return NotOffered(feature, cure);
}

Responding ReportHealth(const Backend& backend, http::Request received) {
  Answer<Sandbox> sandbox = co_await Sandbox::Authenticate(backend, received.origin);
  CO_RETURN_IF_REFUSED(sandbox);
  CO_RETURN_IF_REFUSED(sandbox->CheckRunning());
  co_return NoContent();
}

}  // namespace

void AddRoutes(http::Router& router, const Backend& backend) {
  AddLifecycleRoutes(router, backend);
  AddSnapshotRoutes(router, backend);
  AddProcessRoutes(router, backend);
  AddFileRoutes(router, backend);
  AddWatchRoutes(router, backend);
  AddInterpreterRoutes(router, backend);
  router.Add({.method = "GET",
              .path = "/health",
              .handler = std::bind_front(ReportHealth, std::cref(backend)),
              .refusal = SandboxRefusal,
              .applies = NamesSandbox});

  const auto refuse = [&](std::string_view feature, std::string_view cure,
                          std::initializer_list<const char*> paths) {
    for (const char* path : paths) {
      router.Add({.method = "*",
                  .path = path,
                  .max_body_bytes = kMaxRequestBytes,
                  .handler = std::bind_front(RefuseByName, feature, cure),
                  .refusal = ApiRefusal});
    }
  };
  refuse("template builds", "Use one of the images that GET /images lists, or a snapshot.",
         {"/templates", "/templates/{rest}", "/v2/templates", "/v2/templates/{rest}",
          "/v3/templates"});
  refuse("volumes", "Keep files in a paused sandbox or a snapshot.",
         {"/volumes", "/volumes/{rest}"});
  refuse("secrets", "Pass them as envs.", {"/secrets", "/secrets/{rest}"});
  refuse("sandbox metrics", "Run a command such as df in the sandbox.",
         {"/sandboxes/{id}/metrics"});
  refuse("changes to a sandbox's network", "Create it with allowInternetAccess: false.",
         {"/sandboxes/{id}/network"});
}

}  // namespace tollbox::gateway::e2b
