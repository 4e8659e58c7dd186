#include "payment-svc/rails/eip3009/facilitator.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/telemetry/log.h"
#include "libs/text/text.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {

Facilitator::Facilitator(const FacilitatorSettings& settings, const Backend& backend)
    : chain_(backend.chain),
      authorizations_(chain_.node(), chain_.token()),
      client_(settings, chain_.settings().network, backend.clock),
      clock_(backend.clock),
      settling_(backend, kEip3009Method, chain_.settings().Name(),
                std::bind_front(&Facilitator::Settle, this)) {}

absl::StatusOr<std::optional<Problem>> Facilitator::Obstacle(const SignedAuthorization& payment,
                                                             const Block& /*head*/) const {
  const absl::StatusOr<std::optional<std::string>> objection = client_.Verify(payment);
  if (!objection.ok()) {
    log::Warning("cannot check a payment", {{"cause", objection.status()}});
    return CannotSettle("the facilitator does not answer");
  }
  return objection->transform([](const std::string& why) {
    return Decline(reason::kRejected, absl::StrCat("Our facilitator refuses this payment, with ",
                                                   text::Quote(why), ". Sign a new one."));
  });
}

absl::StatusOr<Fate> Facilitator::Settle(const Payment& payment) const {
  absl::Status settled;
  if (payment.state == State::kSent) {
    const auto authorization = SignedAuthorization::Deserialize(payment.claim.credential);
    const absl::Status trial =
        chain_.node()
            .Read(authorizations_.Transfer(chain_.settings().pay_to, authorization), At::Pending())
            .status();
    // This is also how an earlier call that went through is found, and not made again.
    if (absl::IsAborted(trial)) {
      ABSL_ASSIGN_OR_RETURN(const Block block, ConfirmedBlock(payment));
      return authorizations_.ExplainRefusal(payment, block, clock_());
    }
    ABSL_RETURN_IF_ERROR(trial);
    settled = client_.Settle(authorization);
  }
  ABSL_ASSIGN_OR_RETURN(const Block block, ConfirmedBlock(payment));
  ABSL_ASSIGN_OR_RETURN(const Fate fate, authorizations_.FateAt(payment, block));
  if (std::holds_alternative<Undecided>(fate)) ABSL_RETURN_IF_ERROR(settled);
  return fate;
}

absl::StatusOr<Block> Facilitator::ConfirmedBlock(const Payment& payment) const {
  ABSL_ASSIGN_OR_RETURN(const Block head, chain_.node().GetBlock(At::Latest()));
  return chain_.ConfirmedBlock(head, payment.claim.terms.amount());
}

}  // namespace tollbox::payment
