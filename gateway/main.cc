#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include <mutex>

#include "common/service/network.h"
#include "common/service/service.h"
#include "common/telemetry/log.h"
#include "gateway/admin/admin_service.h"
#include "gateway/discovery/routes.h"
#include "gateway/e2b/hosts.h"
#include "gateway/e2b/routes.h"
#include "gateway/grpc/door.h"
#include "gateway/grpc/services.h"
#include "gateway/http/server.h"
#include "gateway/mcp/server.h"
#include "gateway/ports/port_proxy.h"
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
  StoreSettings store = ReadStoreSettings(runtime.config.Child("store"));
  const PortSettings ports = ReadPortSettings(runtime.config.Child("ports"));
  const e2b::Options e2b_options = e2b::Options::Read(runtime.config.Child("e2b"));
  ABSL_ASSIGN_OR_RETURN(const Settings settings,
                        Settings::Read(runtime.root, runtime.config, runtime.identity));
  const Services services(settings);
  const SessionClient session_client(services, std::move(store), runtime.metrics);
  Patrol patrol(session_client);
  Scope leases;
  Pipeline pipeline(settings, services, leases, runtime.metrics);
  Sessions sessions(pipeline, session_client, ports);

  const AdminGate gate(pipeline, services);
  AdminService admin(gate, session_client, patrol);
  rpc::Server admin_server(runtime.metrics);
  admin.AddTo(admin_server);
  ABSL_RETURN_IF_ERROR(
      admin_server.Start(settings.admin_listen, {.identity = tls_for(settings.admin_listen)}));

  const PortProxy port_proxy(ports, settings.public_url, session_client);
  const e2b::Backend e2b_backend{e2b_options, ports, pipeline, sessions, session_client, leases};
  const e2b::Hosts hosts(e2b_backend, port_proxy);
  http::Router router;
  router.RelayTo(hosts);
  e2b::AddRoutes(router, e2b_backend);
  rest::AddJobRoutes(router, pipeline);
  rest::AddSessionRoutes(router, pipeline, sessions);
  rest::AddFileRoutes(router, pipeline, sessions);
  rest::AddSnapshotRoutes(router, pipeline, sessions);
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
  const std::stop_callback on_close(runtime.closing.get_token(), [&] {
    sessions.StopFollowing();
    http_server->Close();
  });
  // The thread that ends a slow stop may outlive this function, and then finds it done.
  const auto pause_sessions = [&, once = std::make_shared<std::once_flag>()] {
    std::call_once(*once, [&] {
      if (settings.pause_sessions_on_stop) patrol.PauseAll();
    });
  };
  runtime.before_forced_exit = pause_sessions;
  const absl::Status served = runtime.Serve(grpc_server, [&] { return CheckServices(services); });

  // The admin port is the last to close, so that an operator can end a job that holds up the stop.
  http_server->Stop(absl::InfiniteDuration());
  leases.Drain();
  pause_sessions();
  admin_server.Stop(runtime.drain_timeout);
  return served;
}

}  // namespace
}  // namespace tollbox::gateway

int main(int argc, char** argv) {
  return tollbox::service::Main("gateway", argc, argv, tollbox::gateway::Run);
}
