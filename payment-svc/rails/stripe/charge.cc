#include "payment-svc/rails/stripe/charge.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "libs/json/json.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

constexpr int64_t kFewestCardCents = 50;
// With the challenge's id, it must fit in Stripe's idempotency key.
constexpr size_t kMaxTokenBytes = 200;

Answer<std::string> ReadStripe(const Challenge& challenge, int64_t asked,
                               const json::Value& payload) {
  const std::string_view token = payload["spt"].Text();
  if (!token.starts_with("spt_") || token.size() > kMaxTokenBytes ||
      !std::ranges::all_of(token, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
    return std::unexpected(Decline(reason::kMalformed,
                                   "payload.spt must be a shared payment token, such as spt_123."));
  }
  return CardToken{.token = std::string(token), .challenge_id = challenge.id, .cents = asked}
      .Serialize();
}

}  // namespace

std::string CardToken::Serialize() const {
  return json::Write(json::Object{{"token", token}, {"challenge", challenge_id}, {"cents", cents}});
}

CardToken CardToken::Deserialize(std::string_view bytes) {
  const json::Value stored = json::Parse(bytes).value();
  return {std::string(stored["token"].Text()), std::string(stored["challenge"].Text()),
          stored["cents"].AsInteger().value()};
}

Charge StripeCharge(const std::string& network_id) {
  const auto request = [=](int64_t amount) -> json::Value {
    if (amount % kUnitsPerCent != 0 || amount / kUnitsPerCent < kFewestCardCents) return nullptr;
    return json::Object{
        {"amount", absl::StrCat(amount / kUnitsPerCent)},
        {"currency", "usd"},
        {"methodDetails",
         json::Object{{"networkId", network_id}, {"paymentMethodTypes", json::Array{"card"}}}}};
  };
  return {"stripe", kStripeRail, "by card from $0.50", request, ReadStripe};
}

}  // namespace tollbox::payment
