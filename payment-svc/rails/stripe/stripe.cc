#include "payment-svc/rails/stripe/stripe.h"

#include <absl/status/status_macros.h>
#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <string>
#include <string_view>

#include "libs/crypto/crypto.h"
#include "libs/json/json.h"
#include "libs/json/value.h"
#include "payment-svc/rails/core/settlement_loop.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

// What has gone back of an intent, and what is on its way back.
struct IntentRefunds {
  int64_t paid_cents = 0;
  int64_t pending_cents = 0;
  // The id of the newest that was paid.
  std::string newest;
};

struct StripeReply {
  // Unavailable, unless the status is 200.
  // Stripe's messages can quote the token or the key, so only its status is passed on.
  absl::Status Check() const {
    if (status == 200) return absl::OkStatus();
    const bool bad_key = status == 401 || status == 403;
    return absl::UnavailableError(absl::StrCat("Stripe answers HTTP ", status,
                                               bad_key ? ": check payment.stripe.secret_key" : ""));
  }

  int status = 0;
  json::Value body;
};

absl::StatusOr<StripeReply> AskStripe(const http_client::Request& request) {
  ABSL_ASSIGN_OR_RETURN(const http_client::Response response, http_client::Send(request));
  return StripeReply{response.status, json::Parse(response.body).value_or(json::Value())};
}

http_client::Request RequestTo(const StripeSettings& settings, std::string_view path) {
  return {.url = absl::StrCat(settings.url, path),
          .headers = {{"Authorization", "Bearer " + settings.secret_key},
                      {"Stripe-Version", "2026-07-29.preview"}},
          .timeout = absl::Seconds(25)};
}

// The audit asks about rows that may have been edited, and an id goes into a URL.
absl::StatusOr<StripeReply> GetById(const StripeSettings& settings, std::string_view prefix,
                                    std::string_view id) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (id.empty() || !std::ranges::all_of(id, is_plain)) return StripeReply{.status = 404};
  return AskStripe(RequestTo(settings, absl::StrCat(prefix, id)));
}

// Stripe answers a repeat of it as it did the first, for a day.
http_client::Request PostRequest(const StripeSettings& settings, std::string_view path,
                                 std::string idempotency_key, std::string form) {
  http_client::Request request = RequestTo(settings, path);
  request.method = "POST";
  request.headers.emplace_back("Content-Type", "application/x-www-form-urlencoded");
  request.headers.emplace_back("Idempotency-Key", std::move(idempotency_key));
  request.body = std::move(form);
  return request;
}

// Its status is 404 if `intent` names none.
absl::StatusOr<StripeReply> GetIntent(const StripeSettings& settings, std::string_view intent) {
  return GetById(settings, "/v1/payment_intents/", intent);
}

absl::StatusOr<IntentRefunds> FindRefunds(const StripeSettings& settings, std::string_view intent) {
  ABSL_ASSIGN_OR_RETURN(const StripeReply list,
                        GetById(settings, "/v1/refunds?limit=100&payment_intent=", intent));
  IntentRefunds found;
  if (list.status == 404) return found;
  ABSL_RETURN_IF_ERROR(list.Check());
  const json::Array* refunds = list.body["data"].AsArray();
  if (refunds == nullptr) return absl::UnavailableError("Stripe's reply is not a list of refunds");
  for (const json::Value& refund : *refunds) {
    const std::string_view status = refund["status"].Text();
    const int64_t cents = refund["amount"].AsInteger().value_or(0);
    if (status == "succeeded") {
      if (found.newest.empty()) found.newest = refund["id"].Text();
      found.paid_cents += cents;
    } else if (status != "failed" && status != "canceled") {
      found.pending_cents += cents;
    }
  }
  return found;
}

// A repeat within a day pays nothing. After that, FindRefunds shows the first.
absl::Status OrderRefund(const StripeSettings& settings, std::string_view intent, int64_t cents) {
  ABSL_ASSIGN_OR_RETURN(
      const StripeReply reply,
      AskStripe(PostRequest(settings, "/v1/refunds", absl::StrCat("refund_", intent),
                            absl::StrCat("payment_intent=", intent, "&amount=", cents))));
  return reply.Check();
}

// Stripe forgets an idempotency key after a day, and would then call a paid token spent.
constexpr absl::Duration kKeyLifetime = absl::Hours(23);

StripeSettings ReadStripeSettings(const config::Section& section, const ChainSettings& chain) {
  StripeSettings stripe{.url = ReadBaseUrl(section, "https://api.stripe.com"),
                        .secret_key = section.Secret("secret_key").value_or(""),
                        .network_id = section.RequiredText("network_id")};
  const std::string_view mode = chain.network.name == "base" ? "live" : "test";
  if (!stripe.secret_key.starts_with(absl::StrCat("sk_", mode, "_")) &&
      !stripe.secret_key.starts_with(absl::StrCat("rk_", mode, "_"))) {
    section.Reject("secret_key_file",
                   absl::StrCat("must hold a key that starts with sk_", mode, "_ or rk_", mode,
                                "_, since payment.network is ", chain.network.name));
  }
  return stripe;
}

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

class Stripe final : public DirectRail {
 public:
  Stripe(const StripeSettings& settings, const Backend& backend)
      : DirectRail({.charge = StripeCharge(settings.network_id),
                    .name = "stripe",
                    .captures_first = true,
                    .refund_unit = kUnitsPerCent}),
        settings_(settings),
        clock_(backend.clock),
        settling_(backend, traits().charge.method, traits().name,
                  std::bind_front(&Stripe::Settle, this)) {}

  Task<Answer<Claim>> Verify(const std::string& credential) override {
    const CardToken card = CardToken::Deserialize(credential);
    // A token does not say whose it is, so each is a payer of its own until Attribute.
    const std::string name = CardName(card.token);
    Claim claim{.id = name,
                .payer = name,
                .method = std::string(traits().charge.method),
                .rail = traits().name,
                .credential = credential,
                .is_secret = true};
    claim.terms.set_amount(card.cents * kUnitsPerCent);
    claim.terms.mutable_details()->insert({{"network", claim.rail}, {"asset", "usd"}});
    co_return claim;
  }

  // Stock clients retry with a new token. Only a key that nobody can guess may stand for the buyer,
  // since any string passes for a token until it is charged.
  void Attribute(Claim& claim, std::string_view idempotency_key) const override {
    if (IsRandomUuid(idempotency_key)) claim.payer = CardName(idempotency_key);
    (*claim.terms.mutable_details())["payer"] = claim.payer;
  }

  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override {
    if (claim.terms.amount() == bill.amount) co_return Funds{.balance = bill.amount};
    co_return Funds{
        .unusable = Decline(reason::kAmount,
                            "That challenge was for another amount. Answer one from this reply.")};
  }

  void Wake() override { settling_.Wake(); }
  // It looks first, and so also finds a refund that was made in Stripe's dashboard.
  absl::StatusOr<std::optional<Arrived>> PayRefund(const Refund& refund) override {
    const int64_t cents = refund.amount / kUnitsPerCent;
    ABSL_ASSIGN_OR_RETURN(auto found, FindRefunds(settings_, refund.paid_in));
    if (const int64_t missing = cents - found.paid_cents - found.pending_cents; missing > 0) {
      ABSL_RETURN_IF_ERROR(OrderRefund(settings_, refund.paid_in, missing));
      ABSL_ASSIGN_OR_RETURN(found, FindRefunds(settings_, refund.paid_in));
    }
    if (found.paid_cents < cents) return absl::UnavailableError("Stripe has yet to pay it");
    return Arrived{.reference = found.newest};
  }

  absl::StatusOr<bool> ShowsPayment(const Payment& paid, int64_t /*block*/) const override {
    ABSL_ASSIGN_OR_RETURN(const auto reply, GetIntent(settings_, paid.reference));
    if (reply.status == 404) return false;
    ABSL_RETURN_IF_ERROR(reply.Check());
    const json::Value& intent = reply.body;
    const int64_t amount = paid.claim.terms.amount();
    return intent["status"].Text() == "succeeded" && intent["currency"].Text() == "usd" &&
           amount % kUnitsPerCent == 0 && intent["amount"].AsInteger() == amount / kUnitsPerCent;
  }

  absl::StatusOr<bool> ShowsRefund(const Refund& paid) const override {
    ABSL_ASSIGN_OR_RETURN(const auto found, FindRefunds(settings_, paid.paid_in));
    return found.paid_cents >= paid.amount / kUnitsPerCent;
  }

 private:
  absl::StatusOr<Fate> Settle(const Payment& payment) const {
    if (clock_() - payment.captured_at > kKeyLifetime) {
      return absl::DeadlineExceededError("it is too late to ask Stripe: look in its dashboard");
    }
    const CardToken card = CardToken::Deserialize(payment.claim.credential);
    ABSL_ASSIGN_OR_RETURN(StripeReply reply, AskStripe(StripeChargeRequest(settings_, card)));
    const std::string_view error = reply.body["error"]["type"].Text();
    if ((reply.status == 400 || reply.status == 402 || reply.status == 404) &&
        (error == "card_error" || error == "invalid_request_error")) {
      return CardDeclined();
    }
    // A repeat shows the intent as it first was.
    if (reply.body["status"].Text() == "processing") {
      ABSL_ASSIGN_OR_RETURN(reply, GetIntent(settings_, reply.body["id"].Text()));
    }
    ABSL_RETURN_IF_ERROR(reply.Check());
    return FateOf(reply.body, card);
  }

  const StripeSettings settings_;
  const Clock clock_;
  SettlementLoop settling_;
};

}  // namespace

void ConfigureStripe(const config::Section& payment, RailsConfig& config) {
  if (!payment.Has("stripe")) return;
  config.openers.emplace_back(
      [settings = ReadStripeSettings(payment.Child("stripe"), config.chain)](
          const Backend& backend) { return std::make_unique<Stripe>(settings, backend); });
}

http_client::Request StripeChargeRequest(const StripeSettings& settings, const CardToken& card) {
  // Neither the token nor the id holds a character that a form escapes.
  std::string form = absl::StrCat("amount=", card.cents,
                                  "&currency=usd&confirm=true"
                                  "&automatic_payment_methods[enabled]=true"
                                  "&automatic_payment_methods[allow_redirects]=never"
                                  "&metadata[machine_payment]=true&metadata[mpp_intent]=charge"
                                  "&metadata[mpp_challenge_id]=",
                                  card.challenge_id, "&shared_payment_granted_token=", card.token);
  return PostRequest(settings, "/v1/payment_intents",
                     absl::StrCat("mpp_", card.challenge_id, "_", card.token), std::move(form));
}

}  // namespace tollbox::payment
