#include <absl/status/status_macros.h>

#include <cstdlib>

#include "common/service/network.h"
#include "common/service/service.h"
#include "common/telemetry/log.h"
#include "gateway/admin/access_service.h"
#include "gateway/admin/admin_service.h"
#include "gateway/admin/books_service.h"
#include "gateway/discovery/routes.h"
#include "gateway/grpc/door.h"
#include "gateway/grpc/gateway_service.h"
#include "gateway/grpc/session_service.h"
#include "gateway/http/server.h"
#include "gateway/mcp/server.h"
#include "gateway/rest/account_routes.h"
#include "gateway/rest/routes.h"
#include "gateway/rest/session_routes.h"
#include "gateway/web/routes.h"

namespace tollbox::gateway {
namespace {

constexpr size_t kMaxGrpcRequestBytes = 2 << 20;
// For the last calls to give their leases back.
constexpr absl::Duration kReleaseTime = absl::Seconds(5);

absl::Status Run(service::Runtime& runtime) {
  Doorman doorman(OverloadLimits::Read(runtime.config), runtime.metrics);
  const std::shared_ptr<tls::Identity> tls = service::ReadPublicTls(runtime.config);
  // The certificate names the public host, so a client on this machine could not check it.
  const auto tls_for = [&](const std::string& door) {
    return service::IsLocal(door) ? nullptr : tls;
  };
  const mcp::Settings mcp_settings = mcp::Settings::Read(runtime.config);
  ABSL_ASSIGN_OR_RETURN(const Settings settings,
                        Settings::Read(runtime.root, runtime.config, runtime.identity));
  const Services services(settings);
  Scope leases;
  Pipeline pipeline(settings, services, leases, runtime.metrics);
  Sessions sessions(pipeline, services, leases);

  const AdminGate gate(pipeline, services);
  AdminService admin(gate, services);
  AccessService access(gate, sessions.directory());
  BooksService books(gate, services);
  rpc::Server admin_server(runtime.metrics);
  admin.AddTo(admin_server);
  access.AddTo(admin_server);
  books.AddTo(admin_server);
  ABSL_RETURN_IF_ERROR(
      admin_server.Start(settings.admin_listen, {.identity = tls_for(settings.admin_listen)}));

  http::Router router;
  rest::AddJobRoutes(router, pipeline);
  rest::AddSessionRoutes(router, pipeline, sessions);
  rest::AddAccountRoutes(router, pipeline, services);
  rest::AddImageRoutes(router, pipeline);
  rest::AddLogRoutes(router, pipeline);
  rest::AddApprovalRoutes(router, pipeline, services);
  web::AddRoutes(router);
  discovery::AddDocumentRoutes(router, pipeline, services);
  discovery::AddStatusRoutes(router, pipeline, services);
  rest::AddHealthRoutes(router, services);
  const mcp::Server mcp_server(mcp_settings, pipeline, sessions, services, leases);
  mcp_server.AddTo(router);
  ABSL_ASSIGN_OR_RETURN(const auto http_server,
                        http::Server::Start(runtime.listen, tls, router, doorman, runtime.metrics));
  log::Info("serving HTTP", {{"address", runtime.listen}, {"public_url", settings.public_url}});

  GatewayService door(pipeline, sessions);
  SessionService session_door(pipeline, sessions);
  rpc::Server grpc_server(runtime.metrics);
  door.AddTo(grpc_server);
  session_door.AddTo(grpc_server);
  runtime.listen = settings.grpc_listen;
  runtime.options = {.identity = tls_for(settings.grpc_listen),
                     .max_request_bytes = kMaxGrpcRequestBytes,
                     .admit = std::bind_front(AdmitCall, std::ref(doorman))};
  runtime.public_identity = tls;
  absl::Time drained_by = absl::Now();
  const std::stop_callback on_drain(runtime.draining.get_token(), [&] { doorman.Drain(); });
  const std::stop_callback on_close(runtime.closing.get_token(), [&] {
    drained_by = absl::Now() + runtime.drain_timeout;
    http_server->Close();
  });
  const absl::Status served = runtime.Serve(grpc_server);

  if (!http_server->Stop(std::max(drained_by - absl::Now(), absl::Seconds(1))) ||
      !leases.Drain(std::max(drained_by - absl::Now(), kReleaseTime))) {
    // Their holds expire, and their clients' retries resume them.
    log::Warning("stopping with calls still open");
    std::_Exit(served.ok() ? 0 : 1);
  }
  return served;
}

}  // namespace
}  // namespace tollbox::gateway

int main(int argc, char** argv) {
  return tollbox::service::Main("gateway", argc, argv, tollbox::gateway::Run);
}
