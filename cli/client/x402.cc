#include "cli/client/x402.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <optional>

#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "libs/evm/usdc.h"
#include "libs/json/json.h"

namespace tollbox::cli {
namespace {

constexpr int64_t kDefaultLifeSeconds = 300;
// However long the seller asks for, an unspent payment does not linger past this.
constexpr int64_t kMaxLifeSeconds = 3600;

struct Offer {
  const evm::Network* network;
  evm::Address payee;
  int64_t amount;
  int64_t life_seconds;
};

// The cap is in dollars, so it would mean nothing for any token but USDC.
std::optional<Offer> ReadOffer(const json::Value& offer) {
  const evm::Network* network = evm::FindNetwork(offer["network"].Text());
  const auto payee = evm::Address::Parse(offer["payTo"].Text());
  const auto amount = evm::Word::ParseDecimal(offer["amount"].Text());
  const std::string_view method = offer["extra"]["assetTransferMethod"].Text();
  if (offer["scheme"].Text() != "exact" || (!method.empty() && method != "eip3009") ||
      network == nullptr || !payee || !amount ||
      evm::Address::Parse(offer["asset"].Text()) != network->usdc.contract) {
    return std::nullopt;
  }
  const int64_t life = offer["maxTimeoutSeconds"].AsInteger().value_or(kDefaultLifeSeconds);
  return Offer{network, *payee, amount->Saturated(), std::clamp<int64_t>(life, 1, kMaxLifeSeconds)};
}

json::Value SignedPayload(const Offer& offer, const evm::PrivateKey& wallet, absl::Time now) {
  const int64_t valid_before = absl::ToUnixSeconds(now) + offer.life_seconds;
  const evm::TransferAuthorization transfer = {
      .from = wallet.address(),
      .to = offer.payee,
      .value = evm::Word(offer.amount),
      .valid_before = evm::Word(valid_before),
      .nonce = evm::Word::FromBytes(crypto::RandomBytes(32))};
  const evm::Signature signature = wallet.Sign(transfer.Digest(offer.network->usdc));
  return json::Object{{"signature", crypto::ToHex(signature.ToBytes())},
                      {"authorization", json::Object{{"from", transfer.from.ToString()},
                                                     {"to", transfer.to.ToString()},
                                                     {"value", absl::StrCat(offer.amount)},
                                                     {"validAfter", "0"},
                                                     {"validBefore", absl::StrCat(valid_before)},
                                                     {"nonce", transfer.nonce.ToHex()}}}};
}

}  // namespace

absl::StatusOr<Payment> SignPayment(std::string_view offers_header, const evm::PrivateKey& wallet,
                                    int64_t cap, absl::Time now) {
  std::string text;
  json::Value offers;
  if (absl::Base64Unescape(offers_header, &text)) offers = json::Parse(text).value_or(nullptr);
  if (offers["x402Version"].AsInteger() != 2 || offers["accepts"].AsArray() == nullptr) {
    return absl::FailedPreconditionError("the gateway wants payment, but made no x402 v2 offer");
  }

  std::optional<int64_t> cheapest;
  for (const json::Value& accepted : *offers["accepts"].AsArray()) {
    const std::optional<Offer> offer = ReadOffer(accepted);
    if (!offer) continue;
    cheapest = std::min(offer->amount, cheapest.value_or(offer->amount));
    if (offer->amount > cap) continue;
    json::Value payment = json::Object{{"x402Version", 2},
                                       {"accepted", accepted},
                                       {"payload", SignedPayload(*offer, wallet, now)}};
    if (!offers["resource"].IsNull()) payment.Set("resource", offers["resource"]);
    return Payment{absl::Base64Escape(json::Write(payment)), offer->amount, offer->network->name};
  }
  if (!cheapest) {
    return absl::FailedPreconditionError(
        "no offer is for an exact amount of USDC on a network that this program knows");
  }
  return absl::FailedPreconditionError(absl::StrCat("the price is $", evm::FormatDollars(*cheapest),
                                                    ", over the cap of $", evm::FormatDollars(cap),
                                                    ", so nothing was paid; --max raises the cap"));
}

}  // namespace tollbox::cli
