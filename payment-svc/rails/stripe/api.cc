#include "payment-svc/rails/stripe/api.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "libs/json/json.h"

namespace tollbox::payment::stripe_api {
namespace {

http_client::Request RequestTo(const StripeSettings& settings, std::string_view path) {
  return {.url = absl::StrCat(settings.url, path),
          .headers = {{"Authorization", "Bearer " + settings.secret_key},
                      {"Stripe-Version", "2026-07-29.preview"}},
          .timeout = absl::Seconds(25)};
}

// The audit asks about rows that may have been edited, and an id goes into a URL.
absl::StatusOr<Reply> GetById(const StripeSettings& settings, std::string_view prefix,
                              std::string_view id) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (id.empty() || !std::ranges::all_of(id, is_plain)) return Reply{.status = 404};
  return Ask(RequestTo(settings, absl::StrCat(prefix, id)));
}

}  // namespace

// Stripe's messages can quote the token or the key, so only its status is passed on.
absl::Status Reply::Check() const {
  if (status == 200) return absl::OkStatus();
  const bool bad_key = status == 401 || status == 403;
  return absl::UnavailableError(absl::StrCat("Stripe answers HTTP ", status,
                                             bad_key ? ": check payment.stripe.secret_key" : ""));
}

http_client::Request Post(const StripeSettings& settings, std::string_view path,
                          std::string idempotency_key, std::string form) {
  http_client::Request request = RequestTo(settings, path);
  request.method = "POST";
  request.headers.emplace_back("Content-Type", "application/x-www-form-urlencoded");
  request.headers.emplace_back("Idempotency-Key", std::move(idempotency_key));
  request.body = std::move(form);
  return request;
}

absl::StatusOr<Reply> Ask(const http_client::Request& request) {
  ABSL_ASSIGN_OR_RETURN(const http_client::Response response, http_client::Send(request));
  return Reply{response.status, json::Parse(response.body).value_or(json::Value())};
}

absl::StatusOr<Reply> GetIntent(const StripeSettings& settings, std::string_view intent) {
  return GetById(settings, "/v1/payment_intents/", intent);
}

absl::StatusOr<Refunds> FindRefunds(const StripeSettings& settings, std::string_view intent) {
  ABSL_ASSIGN_OR_RETURN(const Reply list,
                        GetById(settings, "/v1/refunds?limit=100&payment_intent=", intent));
  Refunds found;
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

absl::Status OrderRefund(const StripeSettings& settings, std::string_view intent, int64_t cents) {
  ABSL_ASSIGN_OR_RETURN(const Reply reply,
                        Ask(Post(settings, "/v1/refunds", absl::StrCat("refund_", intent),
                                 absl::StrCat("payment_intent=", intent, "&amount=", cents))));
  return reply.Check();
}

}  // namespace tollbox::payment::stripe_api
