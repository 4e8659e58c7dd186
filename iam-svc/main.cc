#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include "common/async/periodic.h"
#include "common/postgres/schema.h"
#include "common/postgres/usage.h"
#include "common/service/service.h"
#include "common/telemetry/log.h"
#include "iam-svc/access_service.h"
#include "iam-svc/grpc_service.h"
#include "iam-svc/migrations.h"
#include "iam-svc/sessions/patrol.h"
#include "iam-svc/settings.h"
#include "iam-svc/store_service.h"
#include "iam-svc/telemetry/session_gauges.h"

namespace tollbox::iam {
namespace {

constexpr postgres::Schema kSchema{"iam", kMigrations};
constexpr absl::Duration kReloadInterval = absl::Milliseconds(250);

absl::Duration Sweep(postgres::Database& database) {
  const absl::StatusOr<bool> more = database.Transact([](postgres::Transaction& transaction) {
    const bool more_counts = CounterTable::DeleteExpired(transaction, absl::Now());
    const bool more_sessions = sessions::DeleteExpired(transaction, absl::Now());
    return approvals::DeleteExpired(transaction, absl::Now()) || more_counts || more_sessions;
  });
  if (!more.ok()) log::Warning("cannot delete expired rows", {{"error", more.status()}});
  return more.value_or(false) ? absl::ZeroDuration() : absl::Minutes(1);
}

absl::Status Run(service::Runtime& runtime) {
  const postgres::Migrating migrating = postgres::Schema::ReadMode(runtime.config);
  ABSL_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(runtime.config));
  Metrics metrics(runtime.metrics);
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<RuleSet> rule_set,
                        RuleSet::Open(settings.files, metrics));
  if (!settings.files.policy) {
    log::Warning("there is no policy, so every operation is allowed; set iam.policy_file for one");
  }
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<postgres::Database> database,
                        kSchema.Open(settings.database_url, migrating));
  ABSL_RETURN_IF_ERROR(database->Transact([&](postgres::Transaction& transaction) {
    keys::Import(transaction, settings.keys, absl::Now());
  }));
  log::Info("keys imported", {{"count", settings.keys.size()}});
  const postgres::UsageGauges usage(*database, runtime.metrics);
  const Periodic sweeper([&] { return Sweep(*database); });
  const Periodic sampler([&] { return SampleSessions(*database, runtime.metrics, absl::Now()); });
  const Periodic reloader([&] {
    rule_set->Reload();
    return kReloadInterval;
  });

  Store store(*database, absl::Now);
  Authorizer authorizer(settings.authorizer, *rule_set, store, metrics);
  GrpcService service(store, authorizer, metrics);
  AccessService access(store, settings.authorizer.approval_ttl);
  StoreService store_service(store, settings.sessions);
  rpc::Server server(runtime.metrics);
  store_service.AddTo(server);
  server.Handle(service, &GrpcService::Authenticate, &GrpcService::Screen, &GrpcService::Authorize,
                &GrpcService::CancelAuthorization, &GrpcService::ListHidden,
                &GrpcService::GetApproval);
  server.Handle(access, &AccessService::CreateKey, &AccessService::ListKeys,
                &AccessService::RevokeKey, &AccessService::SetKeyPolicy,
                &AccessService::ListApprovals, &AccessService::DecideApproval);
  return runtime.Serve(server, [&] { return database->Health(); });
}

absl::Status Migrate(const config::Section& section) { return kSchema.Migrate(section); }

}  // namespace
}  // namespace tollbox::iam

int main(int argc, char** argv) {
  return tollbox::service::Main("iam", argc, argv, tollbox::iam::Run, tollbox::iam::Migrate);
}
