#include "payment-svc/rails/stripe/api.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "libs/json/json.h"

namespace tollbox::payment {
namespace {

constexpr std::string_view kCodesThatBlameUs[] = {
    "parameter_unknown",   "parameter_missing", "parameters_exclusive", "testmode_charges_only",
    "secret_key_required", "api_key_expired",   "account_invalid"};

absl::StatusOr<StripeReply> AskStripe(const http_client::Request& request) {
  ABSL_ASSIGN_OR_RETURN(const http_client::Response response, http_client::Send(request));
  return StripeReply{response.status, json::Parse(response.body).value_or(json::Value()),
                     response.Header("idempotent-replayed") == "true"};
}

// The audit asks about rows that may have been edited, and an id goes into a URL.
bool IsStripeId(std::string_view id) {
  return !id.empty() &&
         std::ranges::all_of(id, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

std::string CreatedSince(absl::Time time) {
  return absl::StrCat("created%5Bgte%5D=", std::max<int64_t>(absl::ToUnixSeconds(time), 0));
}

}  // namespace

StripeReply::Blame StripeReply::Blamed() const {
  const json::Value& error = body["error"];
  const std::string_view code = error["code"].Text(), message = error["message"].Text();
  if (status == 401 || status == 403) return Blame::kUs;
  if (status != 400 && status != 402 && status != 404) return Blame::kNone;
  if (error["type"].Text() == "card_error") return Blame::kCard;
  if (error["type"].Text() != "invalid_request_error") return Blame::kNone;
  if (std::ranges::contains(kCodesThatBlameUs, code)) return Blame::kUs;
  // A token that is spent, expired or for too little is refused with no code, and only in words.
  const std::string words =
      absl::StrReplaceAll(absl::StrCat(error["param"].Text(), " ", message), {{"_", " "}});
  if (absl::StrContainsIgnoreCase(words, "shared payment")) return Blame::kToken;
  if (code == "amount_too_large") return Blame::kCard;
  return absl::StrContains(message, "API version") ? Blame::kUs : Blame::kUnknown;
}

// Stripe's messages can quote the token or the key, so they are never passed on.
absl::Status StripeReply::Check() const {
  if (status == 200) return absl::OkStatus();
  std::string cause = absl::StrCat("Stripe answers HTTP ", status);
  for (const char* field : {"type", "code", "param"}) {
    const std::string_view value = body["error"][field].Text();
    if (!value.empty()) absl::StrAppend(&cause, ", ", field, " ", value);
  }
  if (Blamed() != Blame::kUs) return absl::UnavailableError(cause);
  return absl::PermissionDeniedError(
      absl::StrCat(cause, status == 401 || status == 403
                              ? ": check payment.stripe.secret_key, and its permissions"
                              : ": see the request in the logs of Stripe's dashboard"));
}

http_client::Request StripeApi::Get(std::string_view path) const {
  return {.url = absl::StrCat(url_, path),
          .headers = {{"Authorization", "Bearer " + secret_key_},
                      {"Stripe-Version", "2026-07-29.preview"}},
          .timeout = absl::Seconds(25)};
}

http_client::Request StripeApi::Post(std::string_view path, std::string form,
                                     std::optional<std::string> idempotency_key) const {
  http_client::Request request = Get(path);
  request.method = "POST";
  request.headers.emplace_back("Content-Type", "application/x-www-form-urlencoded");
  if (idempotency_key) request.headers.emplace_back("Idempotency-Key", *std::move(idempotency_key));
  request.body = std::move(form);
  return request;
}

http_client::Request StripeApi::ChargeRequest(const CardToken& card,
                                              std::string_view payment_id) const {
  // None of the three holds a character that means anything in a form.
  std::string form =
      absl::StrCat("amount=", card.cents,
                   "&currency=usd&confirm=true"
                   "&automatic_payment_methods[enabled]=true"
                   "&automatic_payment_methods[allow_redirects]=never"
                   "&metadata[machine_payment]=true&metadata[mpp_intent]=charge"
                   "&metadata[mpp_challenge_id]=",
                   card.challenge_id, "&metadata[tollbox_payment]=", payment_id,
                   "&payment_method_data[shared_payment_granted_token]=", card.token);
  return Post("/v1/payment_intents", std::move(form),
              absl::StrCat("mpp_", card.challenge_id, "_", card.token));
}

absl::StatusOr<StripeReply> StripeApi::Charge(const CardToken& card,
                                              std::string_view payment_id) const {
  return AskStripe(ChargeRequest(card, payment_id));
}

absl::StatusOr<StripeReply> StripeApi::GetIntent(std::string_view intent) const {
  if (!IsStripeId(intent)) return StripeReply{.status = 404};
  return AskStripe(Get(absl::StrCat("/v1/payment_intents/", intent)));
}

// With no idempotency key, under which Stripe would remember a refusal.
absl::StatusOr<StripeReply> StripeApi::CancelIntent(std::string_view intent) const {
  if (!IsStripeId(intent)) return StripeReply{.status = 404};
  return AskStripe(Post(absl::StrCat("/v1/payment_intents/", intent, "/cancel"),
                        "cancellation_reason=abandoned", std::nullopt));
}

absl::StatusOr<StripeApi::Refunds> StripeApi::FindRefunds(std::string_view intent) const {
  Refunds found;
  if (!IsStripeId(intent)) return found;
  ABSL_ASSIGN_OR_RETURN(
      const StripeReply list,
      AskStripe(Get(absl::StrCat("/v1/refunds?limit=100&payment_intent=", intent))));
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

absl::Status StripeApi::OrderRefund(std::string_view intent, int64_t cents) const {
  ABSL_ASSIGN_OR_RETURN(
      const StripeReply reply,
      AskStripe(Post("/v1/refunds", absl::StrCat("payment_intent=", intent, "&amount=", cents),
                     absl::StrCat("refund_", intent))));
  return reply.Check();
}

absl::StatusOr<StripeApi::Listed> StripeApi::ListIntents(absl::Time since,
                                                         std::string_view after) const {
  return List("/v1/payment_intents?expand%5B%5D=data.latest_charge&" + CreatedSince(since), after);
}

absl::StatusOr<StripeApi::Listed> StripeApi::ListDisputes(absl::Time since,
                                                          std::string_view after) const {
  return List("/v1/disputes?" + CreatedSince(since), after);
}

absl::StatusOr<StripeApi::Listed> StripeApi::List(std::string_view path_and_query,
                                                  std::string_view after) const {
  if (!after.empty() && !IsStripeId(after)) {
    return absl::InvalidArgumentError("that is no place in a list of Stripe's");
  }
  ABSL_ASSIGN_OR_RETURN(
      const StripeReply reply,
      AskStripe(Get(absl::StrCat(path_and_query, "&limit=100",
                                 after.empty() ? "" : "&starting_after=", after))));
  ABSL_RETURN_IF_ERROR(reply.Check());
  const json::Array* items = reply.body["data"].AsArray();
  if (items == nullptr) return absl::UnavailableError("Stripe's reply is not a list");
  const bool has_more = reply.body["has_more"].AsBool() == true && !items->empty();
  return Listed{*items, std::string(has_more ? items->back()["id"].Text() : "")};
}

}  // namespace tollbox::payment
