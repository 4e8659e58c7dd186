#include "payment-svc/methods/facilitator.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/telemetry/log.h"
#include "libs/text/text.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {

Facilitator::Facilitator(const ChainSettings& chain, const Node& node, const Token& token,
                         const Backend& backend)
    : chain_(chain),
      node_(node),
      authorizations_(node, token),
      client_(*chain.facilitator, chain.network, backend.clock),
      clock_(backend.clock),
      courier_(backend, kEip3009Method, chain.Rail(), std::bind_front(&Facilitator::Carry, this)) {}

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

absl::StatusOr<Fate> Facilitator::Carry(const Payment& payment) const {
  absl::Status settled;
  if (payment.state == State::kSent) {
    const auto authorization = SignedAuthorization::Deserialize(payment.claim.credential);
    const absl::Status trial =
        node_.Read(authorizations_.Transfer(chain_.pay_to, authorization), At::Pending()).status();
    // This is also how an earlier call that went through is found, and not made again.
    if (absl::IsAborted(trial)) {
      ABSL_ASSIGN_OR_RETURN(const Block block, ConfirmedBlock());
      return authorizations_.ExplainRefusal(payment, block, clock_());
    }
    ABSL_RETURN_IF_ERROR(trial);
    settled = client_.Settle(authorization);
  }
  ABSL_ASSIGN_OR_RETURN(const Block block, ConfirmedBlock());
  ABSL_ASSIGN_OR_RETURN(const Fate fate, authorizations_.FateAt(payment, block));
  if (std::holds_alternative<Undecided>(fate)) ABSL_RETURN_IF_ERROR(settled);
  return fate;
}

absl::StatusOr<Block> Facilitator::ConfirmedBlock() const {
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  if (chain_.confirmations == 1) return head;
  return node_.GetBlock(At::Number(std::max<int64_t>(0, head.number - chain_.confirmations + 1)));
}

}  // namespace tollbox::payment
