#include "payment-svc/rails/stripe/stripe.h"

#include <absl/status/status_macros.h>
#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>

#include <string>
#include <string_view>

#include "common/telemetry/log.h"
#include "libs/crypto/crypto.h"
#include "libs/json/value.h"
#include "payment-svc/rails/core/settlement_loop.h"
#include "payment-svc/rails/stripe/api.h"
#include "payment-svc/rails/stripe/audit.h"
#include "payment-svc/rails/stripe/disputes.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

struct StripeSettings {
  std::string url;
  std::string secret_key;
  std::string network_id;
  absl::Duration dispute_interval;
};

// For how long a buyer may send a token again that Stripe would not charge, for no fault of theirs.
constexpr absl::Duration kSecondChance = absl::Minutes(10);

StripeSettings ReadStripeSettings(const config::Section& section, const ChainSettings& chain) {
  StripeSettings stripe{
      .url = ReadBaseUrl(section, "https://api.stripe.com"),
      .secret_key = section.Secret("secret_key").value_or(""),
      .network_id = section.RequiredText("network_id"),
      .dispute_interval = section.Duration("dispute_interval", absl::Minutes(15))};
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

Refused CardFailed(std::string_view why) { return {.reason = std::string(why), .final = true}; }

absl::StatusOr<Fate> FateOf(const json::Value& intent, const CardToken& card) {
  const std::string_view status = intent["status"].Text();
  if (status == "processing" || status == "requires_action") return Undecided{};
  // Only we could confirm it again.
  if (status == "requires_payment_method") return CardFailed(reason::kCard);
  if (status == "canceled") {
    const bool by_us = intent["cancellation_reason"].Text() == "abandoned";
    return CardFailed(by_us ? reason::kCardAction : reason::kCard);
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
                    .name = std::string(kStripeRail),
                    .captures_first = true,
                    .refund_unit = kUnitsPerCent}),
        api_(settings.url, settings.secret_key),
        backend_(backend),
        disputes_(api_, settings.dispute_interval, backend),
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
    if (claim.terms.amount() != bill.amount) {
      co_return Funds{.unusable = Decline(
                          reason::kAmount,
                          "That challenge was for another amount. Answer one from this reply.")};
    }
    Funds funds{.balance = bill.amount};
    // Not even as the breaker's trial, which would succeed though its dispute would go unseen.
    if (disputes_.IsRefused()) funds.unpayable = Decline(reason::kUnavailable);
    co_return funds;
  }

  void Wake() override { settling_.Wake(); }

  // It has no `reversible_for`, since the DisputeWatcher asks for a look when there is cause.
  absl::StatusOr<Finality> Recheck(const Payment& paid, int64_t /*block*/) override {
    ABSL_ASSIGN_OR_RETURN(const bool undone, disputes_.IsUndone(paid));
    return undone ? Finality::kUndone : Finality::kStands;
  }

  // It looks first, and so also finds a refund that was made in Stripe's dashboard.
  absl::StatusOr<std::optional<Arrived>> PayRefund(const Refund& refund) override {
    const int64_t cents = refund.amount / kUnitsPerCent;
    ABSL_ASSIGN_OR_RETURN(auto found, api_.FindRefunds(refund.paid_in));
    if (const int64_t missing = cents - found.paid_cents - found.pending_cents; missing > 0) {
      ABSL_RETURN_IF_ERROR(api_.OrderRefund(refund.paid_in, missing));
      ABSL_ASSIGN_OR_RETURN(found, api_.FindRefunds(refund.paid_in));
    }
    if (found.paid_cents < cents) return absl::UnavailableError("Stripe has yet to pay it");
    return Arrived{.reference = found.newest};
  }

  absl::StatusOr<bool> ShowsPayment(const Payment& paid, int64_t /*block*/) const override {
    ABSL_ASSIGN_OR_RETURN(const auto reply, api_.GetIntent(paid.reference));
    if (reply.status == 404) return false;
    ABSL_RETURN_IF_ERROR(reply.Check());
    const json::Value& intent = reply.body;
    const int64_t amount = paid.claim.terms.amount();
    return intent["status"].Text() == "succeeded" && intent["currency"].Text() == "usd" &&
           amount % kUnitsPerCent == 0 && intent["amount"].AsInteger() == amount / kUnitsPerCent;
  }

  absl::StatusOr<bool> ShowsRefund(const Refund& paid) const override {
    ABSL_ASSIGN_OR_RETURN(const auto found, api_.FindRefunds(paid.paid_in));
    return found.paid_cents >= paid.amount / kUnitsPerCent;
  }

  std::vector<audit::Pass> AuditPasses() const override {
    return {std::bind_front(CheckIntents, std::cref(api_), std::cref(backend_)),
            std::bind_front(&DisputeWatcher::Audit, &disputes_)};
  }

 private:
  absl::StatusOr<Fate> Settle(const Payment& payment) const {
    const absl::Duration age = backend_.clock() - payment.captured_at;
    // It is charged only if its buyer comes back, never behind their back.
    if (payment.state == State::kDeclined) {
      return age < kSecondChance ? Fate(Undecided{}) : Fate(CardFailed(reason::kCardToken));
    }
    if (age > kStripeKeyLifetime) {
      return absl::DeadlineExceededError("it is too late to ask Stripe: see `tollbox audit`");
    }
    const CardToken card = CardToken::Deserialize(payment.claim.credential);
    ABSL_ASSIGN_OR_RETURN(const StripeReply reply, api_.Charge(card, payment.claim.id));
    if (reply.status != 200) return FateOfRefusal(reply, payment);
    ABSL_ASSIGN_OR_RETURN(const json::Value intent, Conclude(reply.body));
    return FateOf(intent, card);
  }

  absl::StatusOr<Fate> FateOfRefusal(const StripeReply& reply, const Payment& payment) const {
    using enum StripeReply::Blame;
    const StripeReply::Blame blame = reply.Blamed();
    if (blame == kCard) return CardFailed(reason::kCard);
    if (blame == kToken) return CardFailed(reason::kCardToken);
    // A refusal of our key says nothing of an earlier try, whose answer was lost.
    const bool may_be_charged = blame == kUs && !payment.first_try && !reply.replayed;
    if (blame == kNone || may_be_charged) return reply.Check();
    log::Warning("Stripe refuses a charge", {{"job_id", payment.job_id}, {"cause", reply.Check()}});
    // A refusal that Stripe remembers outlasts its cure.
    if (blame == kUnknown || reply.replayed) return CardFailed(reason::kCharge);
    backend_.breakers.Trip(kStripeRail, reply.Check().message());
    return Refused{.reason = std::string(reason::kUnavailable)};
  }

  // The intent as it is now: a repeated request shows it as it first was.
  absl::StatusOr<json::Value> Conclude(const json::Value& first) const {
    const std::string_view id = first["id"].Text(), status = first["status"].Text();
    if (status != "processing" && status != "requires_action") return first;
    ABSL_ASSIGN_OR_RETURN(StripeReply now, api_.GetIntent(id));
    // The buyer's wallet could take the action at any time, so it is declined only once it is
    // cancelled. If the buyer is quicker, Stripe refuses this, and the next look finds it paid.
    if (now.body["status"].Text() == "requires_action") {
      ABSL_ASSIGN_OR_RETURN(now, api_.CancelIntent(id));
    }
    ABSL_RETURN_IF_ERROR(now.Check());
    return now.body;
  }

  const StripeApi api_;
  const Backend backend_;
  DisputeWatcher disputes_;
  SettlementLoop settling_;
};

}  // namespace

void ConfigureStripe(const config::Section& payment, RailsConfig& config) {
  if (!payment.Has("stripe")) return;
  config.openers.emplace_back(
      [settings = ReadStripeSettings(payment.Child("stripe"), config.chain)](
          const Backend& backend) { return std::make_unique<Stripe>(settings, backend); });
}

}  // namespace tollbox::payment
