#include "payment-svc/methods/stripe.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include "libs/crypto/crypto.h"
#include "payment-svc/methods/stripe_api.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

// Stripe forgets an idempotency key after a day, and would then call a paid token spent.
constexpr absl::Duration kKeyLifetime = absl::Hours(23);

std::string CardName(std::string_view secret) {
  return "card:" + absl::BytesToHexString(crypto::Sha256({secret}));
}

bool IsRandomUuid(std::string_view text) {
  return std::ranges::equal(
      text, std::string_view("xxxxxxxx-xxxx-4xxx-xxxx-xxxxxxxxxxxx"),
      [](char c, char form) { return form == 'x' ? absl::ascii_isxdigit(c) : c == form; });
}

Refused CardDeclined() { return {.reason = std::string(reason::kCard), .final = true}; }

absl::StatusOr<Fate> FateOf(const json::Value& intent, const CardToken& card) {
  const std::string_view status = intent["status"].Text();
  if (status == "processing") return Undecided{};
  // Nobody else has the intent's secret, so nobody can take the action that it requires.
  if (status == "requires_action" || status == "requires_payment_method" || status == "canceled") {
    return CardDeclined();
  }
  if (status == "succeeded" && intent["amount"].AsInteger() == card.cents &&
      intent["currency"].Text() == "usd" && !intent["id"].Text().empty()) {
    return Arrived{.reference = std::string(intent["id"].Text())};
  }
  return absl::UnavailableError("Stripe's reply is not the payment that was asked for");
}

}  // namespace

Stripe::Stripe(const StripeSettings& settings, const Backend& backend)
    : settings_(settings),
      clock_(backend.clock),
      courier_(backend, kStripeMethod, std::string(kStripeMethod),
               std::bind_front(&Stripe::Carry, this)) {}

bool Stripe::Takes(const Credential& credential) const {
  return std::holds_alternative<CardToken>(credential);
}

Task<Answer<Claim>> Stripe::Verify(const Credential& credential) {
  const auto& card = std::get<CardToken>(credential);
  // A token does not say whose it is, so each is a payer of its own until Attribute.
  const std::string name = CardName(card.token);
  Claim claim{.id = name,
              .payer = name,
              .method = std::string(kStripeMethod),
              .rail = std::string(kStripeMethod),
              .credential = card.Serialize(),
              .is_secret = true};
  claim.terms.set_amount(card.cents * kUnitsPerCent);
  claim.terms.mutable_details()->insert({{"network", claim.rail}, {"asset", "usd"}});
  co_return claim;
}

// Stock clients retry with a new token. Only a key that nobody can guess may stand for the buyer,
// since any string passes for a token until it is charged.
void Stripe::Attribute(Claim& claim, std::string_view idempotency_key) const {
  if (IsRandomUuid(idempotency_key)) claim.payer = CardName(idempotency_key);
  (*claim.terms.mutable_details())["payer"] = claim.payer;
}

Task<Funds> Stripe::Inspect(const Claim& claim, const Bill& bill) {
  if (claim.terms.amount() == bill.amount) co_return Funds{.balance = bill.amount};
  co_return Funds{
      .unusable = Decline(reason::kAmount,
                          "That challenge was for another amount. Answer one from this reply.")};
}

http_client::Request Stripe::ChargeRequest(const StripeSettings& settings, const CardToken& card) {
  // Neither the token nor the id holds a character that a form escapes.
  std::string form = absl::StrCat("amount=", card.cents,
                                  "&currency=usd&confirm=true"
                                  "&automatic_payment_methods[enabled]=true"
                                  "&automatic_payment_methods[allow_redirects]=never"
                                  "&metadata[machine_payment]=true&metadata[mpp_intent]=charge"
                                  "&metadata[mpp_challenge_id]=",
                                  card.challenge_id, "&shared_payment_granted_token=", card.token);
  return stripe_api::Post(settings, "/v1/payment_intents",
                          absl::StrCat("mpp_", card.challenge_id, "_", card.token),
                          std::move(form));
}

absl::StatusOr<Fate> Stripe::Carry(const Payment& payment) const {
  if (clock_() - payment.captured_at > kKeyLifetime) {
    return absl::DeadlineExceededError("it is too late to ask Stripe: look in its dashboard");
  }
  const CardToken card = CardToken::Deserialize(payment.claim.credential);
  ABSL_ASSIGN_OR_RETURN(stripe_api::Reply reply, stripe_api::Ask(ChargeRequest(settings_, card)));
  const std::string_view error = reply.body["error"]["type"].Text();
  if ((reply.status == 400 || reply.status == 402 || reply.status == 404) &&
      (error == "card_error" || error == "invalid_request_error")) {
    return CardDeclined();
  }
  // A repeat shows the intent as it first was.
  if (reply.body["status"].Text() == "processing") {
    ABSL_ASSIGN_OR_RETURN(reply, stripe_api::GetIntent(settings_, reply.body["id"].Text()));
  }
  ABSL_RETURN_IF_ERROR(reply.Check());
  return FateOf(reply.body, card);
}

}  // namespace tollbox::payment
