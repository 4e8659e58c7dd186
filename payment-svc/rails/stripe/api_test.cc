#include "payment-svc/rails/stripe/api.h"

#include "common/testing/support.h"

namespace tollbox::payment {
namespace {

StripeReply StripeError(int status, const char* type, const char* code, const char* message) {
  const json::Value error = json::Object{{"type", type}, {"code", code}, {"message", message}};
  return {status, json::Object{{"error", error}}};
}

TEST(StripeReply, BlamesTheBuyerOnlyForTheCardAndTheToken) {
  using enum StripeReply::Blame;
  const char* invalid = "invalid_request_error";
  const std::pair<StripeReply, StripeReply::Blame> cases[] = {
      {StripeError(402, "card_error", "card_declined", "Declined."), kCard},
      {StripeError(400, invalid, "resource_missing", "No such shared_payment_token"), kToken},
      {StripeError(400, invalid, "", "The shared payment granted token is deactivated."), kToken},
      // A buyer chooses the token, which Stripe quotes.
      {StripeError(400, invalid, "", "No such shared_payment_token: API version"), kToken},
      {StripeError(400, invalid, "parameter_unknown", "shared_payment_granted_token"), kUs},
      {StripeError(400, invalid, "testmode_charges_only", "Activate your account."), kUs},
      {StripeError(400, invalid, "", "Invalid Stripe API version"), kUs},
      {StripeError(401, invalid, "", "Invalid API Key provided"), kUs},
      {StripeError(400, invalid, "something_new", "No."), kUnknown},
      {StripeError(400, "idempotency_error", "", "The parameters differ."), kNone},
      {StripeError(429, invalid, "rate_limit", "Slow down."), kNone},
      {StripeError(500, "api_error", "", "Sorry."), kNone},
      {{.status = 404}, kNone},
  };
  for (const auto& [reply, blame] : cases) {
    EXPECT_EQ(reply.Blamed(), blame) << reply.body["error"]["message"].Text();
    EXPECT_EQ(absl::IsPermissionDenied(reply.Check()), blame == kUs);
  }
}

TEST(StripeReply, NeverPassesOnStripesWords) {
  const absl::Status status =
      StripeError(401, "invalid_request_error", "api_key_expired", "Expired: sk_live_123").Check();
  EXPECT_THAT(status.message(), testing::HasSubstr("api_key_expired"));
  EXPECT_THAT(status.message(), testing::Not(testing::HasSubstr("sk_live")));
}

}  // namespace
}  // namespace tollbox::payment
