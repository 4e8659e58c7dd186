#include "payment-svc/rails/rails.h"

#include <absl/status/status_macros.h>

#include "common/telemetry/log.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "payment-svc/protocols/x402.h"
#include "payment-svc/rails/eip3009/eip3009.h"
#include "payment-svc/rails/erc7710/erc7710.h"
#include "payment-svc/rails/stripe/stripe.h"
#include "payment-svc/rails/tempo/tempo.h"

namespace tollbox::payment {
namespace {

// Every rail, in the order in which they are offered.
constexpr std::array kRails = {ConfigureEip3009, ConfigureTempo, ConfigureStripe, ConfigureErc7710};

// The first replica to ask makes it.
std::string ChallengeSecret(postgres::Transaction& sql) {
  sql.Execute("INSERT INTO challenge_secret (secret) VALUES ($1) ON CONFLICT DO NOTHING",
              {crypto::ToHex(crypto::RandomBytes(32))});
  return sql.QueryOne("SELECT secret FROM challenge_secret")->Text("secret");
}

}  // namespace

RailsConfig Rails::Configure(const config::Section& payment) {
  RailsConfig config{.chain = ChainSettings::Read(payment)};
  for (const auto configure : kRails) configure(payment, config);
  return config;
}

absl::StatusOr<std::unique_ptr<Rails>> Rails::Open(const std::optional<RailsConfig>& config,
                                                   postgres::Database& database,
                                                   Settlements& settlements,
                                                   telemetry::Registry& metrics,
                                                   const Clock& clock) {
  auto rails = std::make_unique<Rails>();
  if (!config) return rails;
  const ChainSettings& chain = config->chain;
  ABSL_RETURN_IF_ERROR(settlements.AbandonOtherInstances(chain.Name()));
  rails->chain_ = std::make_unique<Chain>(chain, database, metrics, clock);
  rails->breakers_ = std::make_unique<Breakers>(metrics, clock);
  for (const auto& open : config->openers) {
    Rail& rail = *rails->rails_.emplace_back(
        open({database, settlements, *rails->breakers_, metrics, *rails->chain_, clock}));
    if (auto* direct = dynamic_cast<DirectRail*>(&rail)) {
      rails->direct_.push_back(direct);
      // So that its gauge starts at zero.
      rails->breakers_->Reset(direct->traits().charge.method);
    }
    const absl::Status status = rail.CheckSetup();
    if (status.ok()) continue;
    if (!absl::IsUnavailable(status)) return status;
    log::Warning("a rail is down, so its payments get 503 until it is back", {{"cause", status}});
  }
  ABSL_ASSIGN_OR_RETURN(rails->challenge_secret_, database.Transact(ChallengeSecret));
  rails->protocols_.push_back(std::make_unique<X402>(2, chain.network, chain.pay_to));
  rails->protocols_.push_back(std::make_unique<X402>(1, chain.network, chain.pay_to));
  rails->protocols_.push_back(
      std::make_unique<Mpp>(rails->challenge_secret_, rails->Charges(), clock));
  return rails;
}

std::vector<Charge> Rails::Charges() const {
  std::vector<Charge> charges;
  for (const DirectRail* rail : direct_) charges.push_back(rail->traits().charge);
  return charges;
}

DirectRail* Rails::Named(std::string_view name) const {
  const auto found = std::ranges::find_if(
      direct_, [&](const DirectRail* rail) { return rail->traits().name == name; });
  return found == direct_.end() ? nullptr : *found;
}

DirectRail* Rails::ForMethod(std::string_view method) const {
  const auto found = std::ranges::find_if(
      direct_, [&](const DirectRail* rail) { return rail->traits().charge.method == method; });
  return found == direct_.end() ? nullptr : *found;
}

Problem Rails::Offer(const Quote& quote, std::string_view detail) const {
  Problem problem = MakeProblem(
      ProblemKind::kUnpaid, quote.reason.empty() ? "payment_required" : "payment_refused", detail);
  json::Value body = json::Object{
      {"amount", evm::FormatDollars(quote.amount)},
      {"currency", "USDC"},
      {"network", chain().network.name},
  };
  for (const auto& rail : rails_) rail->AddToOffer(body);
  Headers& headers = *problem.mutable_headers();
  if (quote.by_mcp) {
    json::Value meta = json::Object();
    for (const auto& protocol : protocols_) protocol->OfferByMcp(quote, body, meta);
    AddMcpMeta(headers, meta);
  } else {
    for (const auto& protocol : protocols_) protocol->Offer(quote, body, headers);
  }
  problem.set_fields_json(json::Write(body));
  return problem;
}

Headers Rails::Acknowledge(const Payment& paid, const Headers& request_headers) const {
  Headers headers;
  const Protocol* protocol = ProtocolIn(request_headers);
  if (protocol == nullptr) return headers;
  protocol->Acknowledge(paid, request_headers, headers);
  if (const json::Value meta = McpMeta(request_headers); !meta.IsNull()) {
    AddMcpMeta(headers, protocol->AcknowledgeByMcp(paid, meta));
  }
  return headers;
}

const Protocol* Rails::ProtocolIn(const Headers& headers) const {
  for (const auto& protocol : protocols_) {
    if (protocol->IsIn(headers)) return protocol.get();
  }
  return nullptr;
}

}  // namespace tollbox::payment
