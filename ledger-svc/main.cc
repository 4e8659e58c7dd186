#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "common/async/periodic.h"
#include "common/postgres/schema.h"
#include "common/postgres/usage.h"
#include "common/service/service.h"
#include "ledger-svc/grpc_service.h"
#include "ledger-svc/index/read_services.h"
#include "ledger-svc/log/read_services.h"
#include "ledger-svc/migrations.h"

namespace tollbox::ledger {
namespace {

constexpr postgres::Schema kSchema{"ledger", kMigrations};

void RejectKey(const config::Section& config, const std::string& name, std::string_view problem) {
  config.Reject(name + (config.Has(name + "_env") ? "_env" : "_file"), problem);
}

// A fault is noted in `config`.
absl::StatusOr<LogKeys> ReadLogKeys(const config::Section& config) {
  const std::optional<std::string> secret = config.Secret("log_key");
  const std::optional<std::string> previous = config.Secret("previous_log_key");
  const absl::StatusOr<tlog::SignerKey> key = tlog::SignerKey::Parse(secret.value_or(""));
  if (!key.ok()) {
    RejectKey(config, "log_key",
              secret ? absl::StrCat("is not usable: ", key.status().message()) : "must be set");
    return key.status();
  }
  LogKeys keys(*key);
  const bool may_rename = config.Flag("rename_log", false);
  if (!previous) return keys;
  if (const auto signer = tlog::SignerKey::Parse(*previous); signer.ok()) {
    keys.previous = signer->verifier();
    // A signature covers the origin, so a key of another log cannot share a checkpoint.
    if (keys.previous->name() == key->verifier().name()) keys.cosigner = *signer;
  } else if (const auto verifier = tlog::VerifierKey::Parse(*previous); verifier.ok()) {
    keys.previous = *verifier;
  }
  if (!keys.previous || keys.previous->ToString() == key->verifier().ToString()) {
    RejectKey(config, "previous_log_key",
              "must hold the key that is being replaced, or its verifier key if it was lost");
  }
  keys.renames = may_rename && keys.previous && keys.previous->name() != key->verifier().name();
  return keys;
}

ForkGuard::Options ReadForkGuard(const config::Section& config) {
  ForkGuard::Options options = {.file = config.Path("checkpoint_file")};
  if (!options.file) {
    config.Reject(
        "checkpoint_file",
        "must name a file of this replica's own, on a disk that outlives it: without one, "
        "a restored database could fork the log. See docs/backup.md");
  }
  if (const std::optional<std::string> text = config.Secret("known_checkpoint")) {
    const auto known = tlog::Checkpoint::Parse(absl::StrReplaceAll(*text, {{"\r", ""}}));
    if (known.ok()) {
      options.known = *known;
    } else {
      RejectKey(config, "known_checkpoint", absl::StrCat("is ", known.status().message()));
    }
  }
  return options;
}

// Under `tollbox up`, the database, the store and the logs are on this disk too.
absl::Duration SampleDisk(const std::filesystem::path& file, telemetry::Registry& metrics) {
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(file, error);
  if (!error) {
    metrics.GetGauge("tollbox_ledger_disk_bytes", "The size of the disk that has the checkpoint.")
        .Set(static_cast<double>(disk.capacity));
    metrics.GetGauge("tollbox_ledger_disk_free_bytes", "What is free on that disk.")
        .Set(static_cast<double>(disk.available));
  }
  return absl::Seconds(10);
}

absl::Status Run(service::Runtime& runtime) {
  const postgres::Migrating migrating = postgres::Schema::ReadMode(runtime.config);
  const config::Section& config = runtime.config;
  const std::optional<std::string> database_url = config.TextOrSecret("database_url");
  if (!database_url) config.Reject("database_url", "must be set");
  const absl::StatusOr<LogKeys> keys = ReadLogKeys(config);
  Ledger::Options options;
  options.result_ttl = config.Duration("result_ttl", options.result_ttl);
  options.anonymous_ttl = config.Duration("anonymous_ttl", options.anonymous_ttl);
  options.fork_guard = ReadForkGuard(config);
  ABSL_RETURN_IF_ERROR(config.Finish());

  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<postgres::Database> database,
                        kSchema.Open(*database_url, migrating));
  const postgres::UsageGauges usage(*database, runtime.metrics);
  Metrics metrics(runtime.metrics);
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Ledger> ledger,
                        Ledger::Open(*database, *keys, metrics, options));
  const Periodic sweeper([&] { return ledger->Sweep(); });
  const Periodic disk([&] { return SampleDisk(*options.fork_guard.file, runtime.metrics); });

  GrpcService service(*ledger);
  LogService log_service(*database);
  TileService tile_service(*database);
  HistoryService history_service(*database);
  StatsService stats_service(*database);
  rpc::Server server(runtime.metrics);
  log_service.AddTo(server);
  tile_service.AddTo(server);
  history_service.AddTo(server);
  stats_service.AddTo(server);
  server.Handle(service, &GrpcService::AppendJob, &GrpcService::AppendSettlement,
                &GrpcService::AppendRefund, &GrpcService::AppendInput, &GrpcService::AppendEvent,
                &GrpcService::GetJob, &GrpcService::GetProof, &GrpcService::GetCheckpoint);
  server.Restrict({"AppendSettlement", "AppendRefund"}, {"payment"});
  server.Restrict({"ReadLog", "FindEntries"}, {"gateway", "payment"});
  return runtime.Serve(server, [&] { return ledger->CheckHealth(); });
}

absl::Status Migrate(const config::Section& section) { return kSchema.Migrate(section); }

}  // namespace
}  // namespace tollbox::ledger

int main(int argc, char** argv) {
  return tollbox::service::Main("ledger", argc, argv, tollbox::ledger::Run,
                                tollbox::ledger::Migrate);
}
