#pragma once

#include <memory>

#include "common/async/worker_pool.h"
#include "payment-svc/accounts/accounts.h"
#include "payment-svc/accounts/application.h"
#include "payment-svc/accounts/redeemer.h"

namespace tollbox::payment {

// Empty unless this server takes allowances.
AllowanceRules RulesFor(const std::optional<ChainSettings>& chain);

// The ERC-7710 rail: takes delegations, and runs the loop that redeems them. Thread-safe.
class Allowances {
 public:
  // REQUIRES: chain.TakesAllowances().
  Allowances(const ChainSettings& chain, postgres::Database& database, Accounts& accounts,
             telemetry::Registry& metrics, const Clock& clock);

  // What a client must know to grant one. `url` is where it will send it.
  json::Value Terms(std::string_view url) const;

  // Gives the id of the allowance's account.
  Task<absl::StatusOr<Answer<std::string>>> Open(const json::Value& body, std::string_view url);

 private:
  absl::StatusOr<Answer<Sighting>> Examine(const Application& application) const;

  const int64_t max_debt_;
  Accounts& accounts_;
  const Clock clock_;
  const Node node_;
  const Token token_;
  const erc7710::Manager manager_;
  Redemptions redemptions_;
  const Redeemer redeemer_;
  // Its own threads, so that a slow chain holds up no call.
  WorkerPool readers_{4, 64};
};

}  // namespace tollbox::payment
