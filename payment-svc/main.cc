#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include "common/async/periodic.h"
#include "common/postgres/schema.h"
#include "common/postgres/usage.h"
#include "common/service/service.h"
#include "common/telemetry/log.h"
#include "payment-svc/accounts/accounts.h"
#include "payment-svc/books/credit_watcher.h"
#include "payment-svc/books/gauges.h"
#include "payment-svc/books/grpc_service.h"
#include "payment-svc/books/ledger/ledger.h"
#include "payment-svc/books/pruner.h"
#include "payment-svc/checkout.h"
#include "payment-svc/holds/holds.h"
#include "payment-svc/migrations.h"
#include "payment-svc/pricing/tariff_service.h"
#include "payment-svc/sign_in_service.h"

namespace tollbox::payment {
namespace {

constexpr postgres::Schema kSchema{"payment", kMigrations};

absl::Duration Recover(Holds& holds) {
  const absl::StatusOr<std::vector<std::string>> expired = holds.ReleaseExpired();
  if (expired.ok()) {
    for (const std::string& id : *expired) log::Warning("a lease ran out", {{"job_id", id}});
  } else {
    log::Warning("cannot release expired holds", {{"cause", expired.status()}});
  }
  return absl::Milliseconds(500);
}

absl::Status Run(service::Runtime& runtime) {
  const postgres::Migrating migrating = postgres::Schema::ReadMode(runtime.config);
  ABSL_ASSIGN_OR_RETURN(const Settings settings,
                        Settings::Read(runtime.root, runtime.config, runtime.identity));
  ABSL_ASSIGN_OR_RETURN(const auto database, kSchema.Open(settings.database_url, migrating));
  const Clock clock = absl::Now;
  const AllowanceRules rules = settings.rails ? settings.rails->allowances : AllowanceRules();
  Accounts accounts(*database, rules, clock);
  Holds holds(*database, {settings.lease, settings.failure_budget, rules}, clock);
  Settlements settlements(*database, runtime.metrics, clock);

  ABSL_ASSIGN_OR_RETURN(
      const std::unique_ptr<Rails> rails,
      Rails::Open(settings.rails, *database, settlements, runtime.metrics, clock));
  const CreditWatcher credit_watcher(*database, *rails, settings.ledger_address, clock);
  const Outbox outbox(*database, settings.ledger_address);
  const Periodic recovery([&] { return Recover(holds); });
  Pruner pruner(*database,
                std::bind_front(AskForReceiptTerms, rpc::Client(settings.ledger_address)), clock);
  const Periodic pruning([&] { return pruner.Step(); });
  const postgres::UsageGauges usage(*database, runtime.metrics);
  const Periodic sampling([&] { return SampleBooks(*database, runtime.metrics, clock); });

  Checkout checkout(settings, holds, settlements, settings.rails ? rails.get() : nullptr,
                    runtime.metrics, clock);
  Handles handles(*database, clock);
  AccountService account_service(accounts, rails->Implementing<AllowanceIssuer>());
  SignInService sign_in_service(*database, *rails, account_service, clock);
  BooksService books_service(settings, *database, *rails, runtime.metrics, clock);
  TariffService tariff_service(settings.prices, *rails);
  rpc::Server server(runtime.metrics);
  books_service.AddTo(server);
  account_service.AddTo(server);
  tariff_service.AddTo(server);
  server.Handle(checkout, &Checkout::GetQuote, &Checkout::Hold, &Checkout::RenewLease,
                &Checkout::Capture, &Checkout::MarkStarted, &Checkout::Release,
                &Checkout::ListPrices);
  server.Handle(sign_in_service, &SignInService::SignIn);
  server.Handle(handles, &Handles::CreateHandle, &Handles::RedeemHandle);
  return runtime.Serve(server, [&] { return database->Health(); });
}

absl::Status Migrate(const config::Section& section) { return kSchema.Migrate(section); }

}  // namespace
}  // namespace tollbox::payment

int main(int argc, char** argv) {
  return tollbox::service::Main("payment", argc, argv, tollbox::payment::Run,
                                tollbox::payment::Migrate);
}
