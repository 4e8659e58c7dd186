#pragma once

#include "payment-svc/methods/authorizations.h"
#include "payment-svc/methods/courier.h"
#include "payment-svc/methods/facilitator_client.h"
#include "payment-svc/methods/submitter.h"

namespace tollbox::payment {

// Has an outside x402 facilitator submit authorizations, at its cost. Its word is not taken for
// anything: a payment is paid when the token's logs show it.
class Facilitator final : public Submitter {
 public:
  // REQUIRES: chain.facilitator.
  Facilitator(const ChainSettings& chain, const Node& node, const Token& token,
              const Backend& backend);

  absl::Status CheckSetup() const override { return client_.CheckSupport(); }
  absl::StatusOr<std::optional<Problem>> Obstacle(const SignedAuthorization& payment,
                                                  const Block& head) const override;
  void Wake() override { courier_.Wake(); }

 private:
  absl::StatusOr<Fate> Carry(const Payment& payment) const;
  // The newest block with enough confirmations.
  absl::StatusOr<Block> ConfirmedBlock() const;

  const ChainSettings& chain_;
  const Node& node_;
  const Authorizations authorizations_;
  const FacilitatorClient client_;
  const Clock clock_;
  Courier courier_;
};

}  // namespace tollbox::payment
