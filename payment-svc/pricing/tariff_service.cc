#include "payment-svc/pricing/tariff_service.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "libs/json/json.h"

namespace tollbox::payment {
namespace {

using discovery::v1::GetTariffResponse;
using discovery::v1::WayToPay;
using json::Array;
using json::Object;

WayToPay& AddWay(GetTariffResponse& tariff, std::string_view name, std::string_view title,
                 const auto&... description) {
  WayToPay& way = *tariff.add_ways();
  way.set_name(name);
  way.set_title(title);
  way.set_description(absl::StrCat(description...));
  return way;
}

void AddWays(const Rails& rails, GetTariffResponse& tariff) {
  WayToPay& x402 =
      AddWay(tariff, "x402", "x402", "Sign a USDC transfer on ", rails.chain().network.name,
             " for each call. Versions 1 and 2, scheme exact. No account, no gas.");
  x402.add_offer_headers("PAYMENT-REQUIRED");
  x402.add_payment_headers("PAYMENT-SIGNATURE");
  x402.add_payment_headers("X-PAYMENT");
  x402.add_receipt_headers("PAYMENT-RESPONSE");
  x402.add_receipt_headers("X-PAYMENT-RESPONSE");

  const auto phrases = rails.Charges() | std::views::transform(&Charge::description) |
                       std::ranges::to<std::vector>();
  WayToPay& mpp = AddWay(tariff, "mpp", "MPP", "Answer a Machine Payments Protocol challenge ",
                         absl::StrJoin(phrases, ", or "), ".");
  mpp.add_offer_headers("WWW-Authenticate");
  mpp.add_payment_headers("Payment-Authorization");
  mpp.add_receipt_headers("Payment-Receipt");

  AddWay(tariff, "credit", "Credit", "Pay once at POST /credits, and get a key that draws on it.");
  for (const auto& rail : rails.all()) {
    if (const std::optional<WayToPay> way = rail->WayToPay()) *tariff.add_ways() = *way;
  }
}

Array Offers(const std::vector<Charge>& charges, int64_t amount) {
  Array offers;
  for (const Charge& charge : charges) {
    const json::Value request = charge.request(amount);
    if (request.IsNull()) continue;
    offers.emplace_back(Object{{"intent", "charge"},
                               {"method", charge.name},
                               {"amount", request["amount"]},
                               {"currency", request["currency"]}});
  }
  return offers;
}

// It is the same for every operation, so it names only the methods that can pay a cent.
Array Protocols(const std::vector<Charge>& charges) {
  Array protocols = {Object{{"x402", Object()}}};
  for (json::Value offer : Offers(charges, 10'000)) {
    offer.Erase("amount");
    protocols.emplace_back(Object{{"mpp", std::move(offer)}});
  }
  return protocols;
}

}  // namespace

void TariffService::AddTo(rpc::Server& server) { server.Handle(*this, &TariffService::GetTariff); }

Task<absl::StatusOr<GetTariffResponse>> TariffService::GetTariff(
    discovery::v1::GetTariffRequest request) {
  GetTariffResponse tariff;
  if (rails_.all().empty()) co_return tariff;
  const ChainSettings& chain = rails_.chain();
  tariff.set_network(chain.network.name);
  tariff.set_currency("USDC");
  tariff.set_pay_to(chain.pay_to.ToString());
  AddWays(rails_, tariff);

  const std::vector<Charge> charges = rails_.Charges();
  tariff.set_protocols_json(json::Write(Protocols(charges)));
  for (const std::string& price_class : request.price_classes()) {
    const std::optional<int64_t> amount = prices_.Find(price_class);
    if (!amount) co_return absl::InvalidArgumentError("there is no price for " + price_class);
    discovery::v1::Price& price = (*tariff.mutable_prices())[price_class];
    price.set_amount(*amount);
    price.set_offers_json(json::Write(Offers(charges, *amount)));
  }
  co_return tariff;
}

}  // namespace tollbox::payment
