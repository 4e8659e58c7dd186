#include "payment-svc/rails.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/telemetry/log.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "payment-svc/methods/eip3009.h"
#include "payment-svc/methods/facilitator.h"
#include "payment-svc/methods/screening.h"
#include "payment-svc/methods/stripe.h"
#include "payment-svc/methods/tempo.h"
#include "payment-svc/protocols/mpp.h"
#include "payment-svc/protocols/x402.h"
#include "payment-svc/settler/settler.h"

namespace tollbox::payment {
namespace {

// Submits authorizations with our own gas key.
class GasKey final : public Submitter {
 public:
  GasKey(const ChainSettings& chain, const Node& node, const Token& token, const Backend& backend,
         telemetry::Registry& metrics)
      : gas_(node, chain.gas_key->address(), chain.max_fee_wei, metrics),
        multicall_(node, gas_.address(), chain.replace_after),
        screening_(node, token, multicall_, gas_),
        settler_(chain, node, token, multicall_, screening_, gas_, backend) {}

  absl::Status CheckSetup() const override { return gas_.Balance().status(); }
  Task<Screening::Finding> Screen(const SignedAuthorization& payment) override {
    return screening_.Screen(payment);
  }
  absl::StatusOr<std::optional<Problem>> Obstacle(const SignedAuthorization& /*payment*/,
                                                  const Block& head) const override {
    return gas_.Obstacle(head);
  }
  void Wake() override { settler_.Wake(); }

 private:
  const GasWallet gas_;
  const Multicall multicall_;
  Screening screening_;
  Settler settler_;
};

// The first replica to ask makes it.
std::string ChallengeSecret(postgres::Transaction& sql) {
  sql.Execute("INSERT INTO challenge_secret (secret) VALUES ($1) ON CONFLICT DO NOTHING",
              {crypto::ToHex(crypto::RandomBytes(32))});
  return sql.QueryOne("SELECT secret FROM challenge_secret")->Text("secret");
}

std::string HowToPreApprove(const ChainSettings& chain) {
  if (!chain.TakesAllowances()) {
    return "This server takes no pre-approved limit: pay for each call, or POST /credits for a "
           "key.";
  }
  return absl::StrCat(
      "To pre-approve a daily limit, sign an ERC-7710 delegation to ",
      chain.gas_key->address().ToString(),
      " and POST it to /allowances for an API key; GET /allowances gives the terms.");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Rails>> Rails::Open(const ChainSettings& chain,
                                                   const Backend& backend,
                                                   telemetry::Registry& metrics) {
  ABSL_ASSIGN_OR_RETURN(std::string secret, backend.database.Transact(ChallengeSecret));
  std::unique_ptr<Rails> rails(new Rails(chain, backend, metrics, std::move(secret)));
  for (const auto& method : rails->methods_) {
    const absl::Status status = method->CheckRail();
    if (status.ok()) continue;
    if (!absl::IsUnavailable(status)) return status;
    log::Warning("a rail is down, so its payments get 503 until it is back", {{"cause", status}});
  }
  return rails;
}

Rails::Rails(const ChainSettings& chain, const Backend& backend, telemetry::Registry& metrics,
             std::string challenge_secret)
    : chain_(chain), node_(chain.rpc_urls, chain.rpc_timeout), token_(node_, chain.network.usdc) {
  if (chain.facilitator) {
    submitter_ = std::make_unique<Facilitator>(chain, node_, token_, backend);
  } else {
    submitter_ = std::make_unique<GasKey>(chain, node_, token_, backend, metrics);
  }
  methods_.push_back(std::make_unique<Eip3009>(chain, node_, token_, *submitter_, backend));
  if (chain.tempo) {
    methods_.push_back(std::make_unique<Tempo>(*chain.tempo, chain.rpc_timeout, backend));
  }
  if (chain.stripe) methods_.push_back(std::make_unique<Stripe>(*chain.stripe, backend));
  protocols_.push_back(std::make_unique<X402>(2, chain.network, chain.pay_to));
  protocols_.push_back(std::make_unique<X402>(1, chain.network, chain.pay_to));
  protocols_.push_back(
      std::make_unique<Mpp>(std::move(challenge_secret), ChargesOn(chain), backend.clock));
}

Problem Rails::Offer(const Quote& quote, std::string_view detail) const {
  Problem problem =
      MakeProblem(402, quote.reason.empty() ? "payment_required" : "payment_refused", detail);
  json::Value body = json::Object{
      {"amount", evm::FormatDollars(quote.amount)},
      {"currency", "USDC"},
      {"network", chain_.network.name},
      {"erc7710", HowToPreApprove(chain_)},
  };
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
  protocol->Acknowledge(paid, headers);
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

Method& Rails::MethodFor(const Credential& credential) {
  return **std::ranges::find_if(methods_,
                                [&](const auto& method) { return method->Takes(credential); });
}

void Rails::WakeSettlers() {
  for (const auto& method : methods_) method->Wake();
}

}  // namespace tollbox::payment
