#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/service/network.h"
#include "common/service/service.h"
#include "common/telemetry/log.h"
#include "gateway/admin/admin_service.h"
#include "gateway/discovery/routes.h"
#include "gateway/grpc/door.h"
#include "gateway/grpc/services.h"
#include "gateway/http/server.h"
#include "gateway/mcp/server.h"
#include "gateway/rest/routes.h"
#include "gateway/web/routes.h"

namespace tollbox::gateway {
namespace {

absl::Status CheckServices(const Services& services) {
  for (const auto& [service, status] : SyncWait(services.CheckHealth())) {
    if (!status.ok()) return absl::UnavailableError(absl::StrCat(service, " is not serving"));
  }
  return absl::OkStatus();
}

absl::Status Run(service::Runtime& runtime) {
  AdmissionController admission(OverloadLimits::Read(runtime.config), runtime.metrics);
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
  AdminService admin(gate, sessions.client());
  rpc::Server admin_server(runtime.metrics);
  admin.AddTo(admin_server);
  ABSL_RETURN_IF_ERROR(
      admin_server.Start(settings.admin_listen, {.identity = tls_for(settings.admin_listen)}));

  http::Router router;
  rest::AddJobRoutes(router, pipeline);
  rest::AddSessionRoutes(router, pipeline, sessions);
  rest::AddAccountRoutes(router, pipeline, services);
  rest::AddLogRoutes(router, pipeline);
  web::AddRoutes(router);
  discovery::AddDocumentRoutes(router, pipeline, services);
  discovery::AddStatusRoutes(router, pipeline, services);
  rest::AddStatusRoutes(router, pipeline, services);
  const mcp::Server mcp_server(mcp_settings, pipeline, sessions, services, leases);
  mcp_server.AddTo(router);
  ABSL_ASSIGN_OR_RETURN(const auto http_server, http::Server::Start(runtime.listen, tls, router,
                                                                    admission, runtime.metrics));
  log::Info("serving HTTP", {{"address", runtime.listen}, {"public_url", settings.public_url}});

  GatewayService door(pipeline, sessions);
  SessionService session_door(pipeline, sessions);
  rpc::Server grpc_server(runtime.metrics);
  door.AddTo(grpc_server);
  session_door.AddTo(grpc_server);
  runtime.listen = settings.grpc_listen;
  runtime.options = PublicDoorOptions(admission, tls_for(settings.grpc_listen));
  runtime.public_identity = tls;
  runtime.probes_follow_health = false;
  const std::stop_callback on_drain(runtime.draining.get_token(), [&] { admission.Drain(); });
  const std::stop_callback on_close(runtime.closing.get_token(), [&] { http_server->Close(); });
  const absl::Status served = runtime.Serve(grpc_server, [&] { return CheckServices(services); });

  // The admin port is the last to close, so that an operator can end a job that holds up the stop.
  http_server->Stop(absl::InfiniteDuration());
  leases.Drain();
  admin_server.Stop(runtime.drain_timeout);
  return served;
}

}  // namespace
}  // namespace tollbox::gateway

int main(int argc, char** argv) {
  return tollbox::service::Main("gateway", argc, argv, tollbox::gateway::Run);
}
