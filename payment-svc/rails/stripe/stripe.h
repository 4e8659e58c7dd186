#pragma once

#include "payment-svc/rails/core/settlement_loop.h"
#include "payment-svc/rails/stripe/api.h"
#include "payment-svc/rails/stripe/charge.h"

namespace tollbox::payment {

// A card, through one of Stripe's shared payment tokens. Only charging a token shows whether it is
// good, so it is captured before its job runs.
class Stripe final : public DirectRail {
 public:
  static void Configure(const config::Section& payment, RailsConfig& config);
  Stripe(const StripeSettings& settings, const Backend& backend);

  Task<Answer<Claim>> Verify(const std::string& credential) override;
  void Attribute(Claim& claim, std::string_view idempotency_key) const override;
  Task<Funds> Inspect(const Claim& claim, const Bill& bill) override;
  void Wake() override { settling_.Wake(); }
  absl::StatusOr<std::optional<Arrived>> PayRefund(const Refund& refund) override;
  absl::StatusOr<bool> ShowsPayment(const Payment& paid, int64_t block) const override;
  absl::StatusOr<bool> ShowsRefund(const Refund& paid) const override;

  // The request that charges the card. Stripe answers a repeat of it as it did the first.
  static http_client::Request ChargeRequest(const StripeSettings& settings, const CardToken& card);

 private:
  absl::StatusOr<Fate> Settle(const Payment& payment) const;

  const StripeSettings settings_;
  const Clock clock_;
  SettlementLoop settling_;
};

}  // namespace tollbox::payment
