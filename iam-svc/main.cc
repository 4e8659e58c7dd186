#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include "common/async/periodic.h"
#include "common/service/service.h"
#include "common/telemetry/log.h"
#include "iam-svc/grpc_service.h"
#include "iam-svc/migrations.h"
#include "iam-svc/settings.h"

namespace tollbox::iam {
namespace {

void Announce(const Settings& settings) {
  if (const std::string& digest = settings.rules.policy.digest; digest.empty()) {
    log::Warning("there is no policy, so every operation is allowed; set iam.policy_file for one");
  } else {
    log::Info("policy loaded", {{"digest", digest}});
  }
  log::Info("keys imported", {{"count", settings.keys.size()}});
}

absl::Duration Sweep(Counters& counters) {
  const absl::StatusOr<bool> more = counters.DeleteExpired(absl::Now());
  if (!more.ok()) log::Warning("cannot delete expired counters", {{"error", more.status()}});
  return more.value_or(false) ? absl::ZeroDuration() : absl::Minutes(1);
}

absl::Status Run(service::Runtime& runtime) {
  ABSL_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(runtime.config));
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<postgres::Database> database,
                        postgres::Database::Open(settings.database_url, "iam", kMigrations));
  Keys keys(*database);
  ABSL_RETURN_IF_ERROR(keys.Import(settings.keys, absl::Now()));
  Announce(settings);
  Counters counters(*database);
  const Periodic sweeper([&] { return Sweep(counters); });
  const Authorizer authorizer(settings.rules, counters);

  Metrics metrics(runtime.metrics);
  GrpcService service(keys, authorizer, counters, metrics, absl::Now);
  rpc::Server server(runtime.metrics);
  server.Handle(service, &GrpcService::Authenticate, &GrpcService::Authorize,
                &GrpcService::CancelAuthorization);
  return runtime.Serve(server, [&] { return database->Ping(); });
}

}  // namespace
}  // namespace tollbox::iam

int main(int argc, char** argv) {
  return tollbox::service::Main("iam", argc, argv, tollbox::iam::Run);
}
