#include "payment-svc/rails.h"

#include "common/telemetry/log.h"
#include "libs/evm/dollars.h"
#include "libs/json/json.h"
#include "payment-svc/protocols/x402.h"

namespace tollbox::payment {

Rails::Rails(const ChainSettings& chain, postgres::Database& database, Settlements& settlements,
             telemetry::Registry& metrics, const Clock& clock)
    : chain_(chain),
      node_(chain.rpc_urls, chain.rpc_timeout),
      token_(node_, chain.network.usdc),
      gas_(node_, chain.gas_key->address(), chain.max_fee_wei, metrics),
      settler_(chain, node_, token_, gas_, database, settlements, clock) {
  protocols_.push_back(std::make_unique<X402>(2, chain.network, chain.pay_to));
  protocols_.push_back(std::make_unique<X402>(1, chain.network, chain.pay_to));
  methods_.push_back(
      std::make_unique<Eip3009>(chain, node_, token_, gas_, clock, [this] { settler_.Wake(); }));
}

absl::Status Rails::CheckChain() const {
  absl::Status status = token_.CheckIdentity();
  if (status.ok()) status = gas_.Balance().status();
  if (!absl::IsUnavailable(status)) return status;
  log::Warning("the chain cannot be read, so paid calls get 503 until it can", {{"cause", status}});
  return absl::OkStatus();
}

Problem Rails::Offer(const Quote& quote, std::string_view detail) const {
  Problem problem =
      MakeProblem(402, quote.reason.empty() ? "payment_required" : "payment_refused", detail);
  json::Value body = json::Object{
      {"amount", evm::FormatDollars(quote.amount)},
      {"currency", "USDC"},
      {"network", chain_.network.name},
      {"erc7710", "This server takes no pre-approved limit: pay for each call, or ask for a key."},
  };
  for (const auto& protocol : protocols_) protocol->Offer(quote, body, *problem.mutable_headers());
  problem.set_fields_json(json::Write(body));
  return problem;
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
