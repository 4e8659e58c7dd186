#include "payment-svc/accounts/allowances.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/telemetry/log.h"
#include "libs/evm/dollars.h"
#include "libs/text/text.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {

AllowanceRules RulesFor(const std::optional<ChainSettings>& chain) {
  if (!chain || !chain->TakesAllowances()) return {};
  return {chain->Rail(), chain->gas_key->address().ToString(), chain->allowances.max_debt};
}

Allowances::Allowances(const ChainSettings& chain, postgres::Database& database, Accounts& accounts,
                       telemetry::Registry& metrics, const Clock& clock)
    : max_debt_(chain.allowances.max_debt),
      accounts_(accounts),
      clock_(clock),
      node_(chain.rpc_urls, chain.rpc_timeout),
      token_(node_, chain.network.usdc),
      manager_(node_, token_,
               {chain.allowances.contracts, chain.gas_key->address(), chain.network.usdc.contract,
                chain.pay_to}),
      redemptions_(database, RulesFor(chain), chain.allowances.redeem_after, clock),
      redeemer_(chain, node_, manager_, database, redemptions_, metrics, clock) {}

json::Value Allowances::Terms(std::string_view url) const {
  const auto& [contracts, delegate, token, payee] = manager_.terms();
  const int64_t chain_id = token_.domain().chain_id;
  const json::Object enforcers = {
      {"ERC20PeriodTransferEnforcer", contracts.period_transfer.ToString()},
      {"ValueLteEnforcer", contracts.value_lte.ToString()},
      {"TimestampEnforcer", contracts.timestamp.ToString()},
      {"NonceEnforcer", contracts.nonce.ToString()},
      {"RedeemerEnforcer", contracts.redeemer.ToString()},
      {"AllowedCalldataEnforcer", contracts.allowed_calldata.ToString()}};
  return json::Object{{"chainId", chain_id},
                      {"delegate", delegate.ToString()},
                      {"token", token.ToString()},
                      {"payTo", payee.ToString()},
                      {"periodDuration", absl::ToInt64Seconds(kDay)},
                      {"maxDebt", evm::FormatDollars(max_debt_)},
                      {"delegationManager", contracts.manager.ToString()},
                      {"enforcers", enforcers},
                      {"proof", DescribeProof(chain_id, contracts.manager, url)}};
}

Task<absl::StatusOr<Answer<std::string>>> Allowances::Open(const json::Value& body,
                                                           std::string_view url) {
  using Opened = Answer<std::string>;
  const Answer<Application> application =
      Application::Read(body, manager_.terms(), token_.domain().chain_id, url, clock_());
  if (!application) co_return Opened(std::unexpect, application.error());
  const auto seen = co_await readers_.Run([&] { return Examine(*application); });
  if (!seen.ok()) {
    log::Warning("cannot check a delegation", {{"cause", seen.status()}});
    co_return Opened(std::unexpect, CannotSettle("the chain cannot be read"));
  }
  if (!*seen) co_return Opened(std::unexpect, seen->error());
  CO_ASSIGN_OR_RETURN(Opened id, co_await readers_.Run([&] {
    return accounts_.OpenAllowance(application->grant, **seen);
  }));
  if (id) log::Info("an allowance was granted", {{"account_id", *id}});
  co_return id;
}

absl::StatusOr<Answer<Sighting>> Allowances::Examine(const Application& application) const {
  using Examined = Answer<Sighting>;
  const erc7710::Grant& grant = application.grant;
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const bool owns, manager_.IsSignedBy(grant.wallet, application.proof_digest,
                                                             application.proof_signature));
  if (!owns) {
    return Examined(Refuse(
        400, "invalid_proof",
        "The delegator does not take proof.signature as its own. It must be a smart account that "
        "is deployed, and sign the message that GET /allowances describes."));
  }
  if (const absl::Status trial = manager_.Try(grant); absl::IsAborted(trial)) {
    return Examined(Refuse(
        400, "invalid_allowance",
        absl::StrCat("The chain would not redeem this delegation. Check that it is signed for our "
                     "delegationManager, has started, and is neither revoked nor expired. The "
                     "chain says ",
                     text::Quote(trial.message()), ".")));
  }
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  ABSL_ASSIGN_OR_RETURN(const Sighting seen, manager_.Look(grant, head));
  return Examined(seen);
}

}  // namespace tollbox::payment
