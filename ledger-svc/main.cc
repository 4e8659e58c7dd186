#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/async/periodic.h"
#include "common/service/service.h"
#include "ledger-svc/grpc_service.h"
#include "ledger-svc/log/log_service.h"
#include "ledger-svc/migrations.h"

namespace tollbox::ledger {
namespace {

// A fault is noted in `config`.
absl::StatusOr<tlog::SignerKey> ReadLogKey(const config::Section& config) {
  const std::optional<std::string> secret = config.Secret("log_key");
  absl::StatusOr<tlog::SignerKey> key = tlog::SignerKey::Parse(secret.value_or(""));
  if (!key.ok()) {
    config.Reject(config.Has("log_key_env") ? "log_key_env" : "log_key_file",
                  secret ? absl::StrCat("is not usable: ", key.status().message()) : "must be set");
  }
  return key;
}

absl::Status Run(service::Runtime& runtime) {
  const config::Section& config = runtime.config;
  const std::optional<std::string> database_url = config.TextOrSecret("database_url");
  if (!database_url) config.Reject("database_url", "must be set");
  const absl::StatusOr<tlog::SignerKey> key = ReadLogKey(config);
  Ledger::Options options;
  options.result_ttl = config.Duration("result_ttl", options.result_ttl);
  ABSL_RETURN_IF_ERROR(config.Finish());

  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<postgres::Database> database,
                        postgres::Database::Open(*database_url, "ledger", kMigrations));
  Metrics metrics(runtime.metrics);
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Ledger> ledger,
                        Ledger::Open(*database, *key, metrics, options));
  const Periodic sweeper([&] { return ledger->SweepResults(); });

  GrpcService service(*ledger);
  LogService log_service(*database);
  rpc::Server server(runtime.metrics);
  log_service.AddTo(server);
  server.Handle(service, &GrpcService::AppendJob, &GrpcService::AppendSettlement,
                &GrpcService::AppendRefund, &GrpcService::AppendEvent, &GrpcService::GetJob,
                &GrpcService::GetProof, &GrpcService::GetCheckpoint);
  return runtime.Serve(server, [&] { return database->Ping(); });
}

}  // namespace
}  // namespace tollbox::ledger

int main(int argc, char** argv) {
  return tollbox::service::Main("ledger", argc, argv, tollbox::ledger::Run);
}
