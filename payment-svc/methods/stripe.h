#pragma once

#include "common/http_client/http_client.h"
#include "payment-svc/methods/courier.h"
#include "payment-svc/methods/method.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

// A card, through one of Stripe's shared payment tokens. Only charging a token shows whether it is
// good, so it is captured before its job runs.
class Stripe final : public Method {
 public:
  Stripe(const StripeSettings& settings, const Backend& backend);

  bool Takes(const Credential& credential) const override;
  Task<Answer<Claim>> Verify(const Credential& credential) override;
  void Attribute(Claim& claim, std::string_view idempotency_key) const override;
  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override;
  void Wake() override { courier_.Wake(); }

  // The request that charges the card. Stripe answers a repeat of it as it did the first.
  static http_client::Request ChargeRequest(const StripeSettings& settings, const CardToken& card);

 private:
  absl::StatusOr<Fate> Carry(const Payment& payment) const;

  const StripeSettings& settings_;
  const Clock clock_;
  Courier courier_;
};

}  // namespace tollbox::payment
