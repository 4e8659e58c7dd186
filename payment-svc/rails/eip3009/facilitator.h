#pragma once

#include "payment-svc/rails/core/settlement_loop.h"
#include "payment-svc/rails/eip3009/authorizations.h"
#include "payment-svc/rails/eip3009/facilitator_client.h"
#include "payment-svc/rails/eip3009/submitter.h"

namespace tollbox::payment {

// Has an outside x402 facilitator submit authorizations, at its cost. Its word is not taken for
// anything: a payment is paid when the token's logs show it.
class Facilitator final : public Submitter {
 public:
  Facilitator(const FacilitatorSettings& settings, const Backend& backend);

  absl::Status CheckSetup() const override { return client_.CheckSupport(); }
  absl::StatusOr<std::optional<Problem>> Obstacle(const SignedAuthorization& payment,
                                                  const Block& head) const override;
  void Wake() override { settling_.Wake(); }
  absl::Status Resubmit(const SignedAuthorization& payment) override {
    return client_.Settle(payment);
  }

 private:
  absl::StatusOr<Fate> Settle(const Payment& payment) const;
  absl::StatusOr<Block> ConfirmedBlock(const Payment& payment) const;

  const Chain& chain_;
  const Authorizations authorizations_;
  const FacilitatorClient client_;
  const Clock clock_;
  SettlementLoop settling_;
};

}  // namespace tollbox::payment
