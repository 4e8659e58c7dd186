#include "payment-svc/rails/eip3009/authorizations.h"

#include <absl/status/status_macros.h>

#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

evm::Word UsedTopic() { return evm::Hash("AuthorizationUsed(address,bytes32)"); }
evm::Word CancelledTopic() { return evm::Hash("AuthorizationCanceled(address,bytes32)"); }

}  // namespace

ContractCall Authorizations::Transfer(const evm::Address& sender,
                                      const SignedAuthorization& payment) const {
  const auto& [authorization, signature] = payment;
  return {sender, token_.domain().contract,
          payment.IsSignedByKey(token_.domain()) ? payment.KeyCallData()
                                                 : authorization.WalletCallData(signature)};
}

absl::StatusOr<bool> Authorizations::IsSpent(const evm::TransferAuthorization& authorization,
                                             const At& at) const {
  const std::string call = evm::EncodeCall("authorizationState(address,bytes32)",
                                           {evm::Word(authorization.from), authorization.nonce});
  ABSL_ASSIGN_OR_RETURN(const evm::Word state,
                        node_.ReadWord({.to = token_.domain().contract, .data = call}, at));
  return state != evm::Word();
}

bool Authorizations::PaidIn(const Receipt& receipt,
                            const evm::TransferAuthorization& authorization) const {
  const std::vector used = {UsedTopic(), evm::Word(authorization.from), authorization.nonce};
  return std::ranges::adjacent_find(receipt.logs, [&](const Log& first, const Log& next) {
           return first.contract == token_.domain().contract && first.topics == used &&
                  token_.IsTransfer(next, authorization.from, authorization.to,
                                    authorization.value);
         }) != receipt.logs.end();
}

absl::StatusOr<Fate> Authorizations::FateAt(const Payment& payment, const Block& block) const {
  const evm::TransferAuthorization authorization = SignedOf(payment).authorization;
  ABSL_ASSIGN_OR_RETURN(const bool spent, IsSpent(authorization, At::Number(block.number)));
  if (!spent) {
    if (block.time < payment.claim.expires) return Undecided{};
    return Refused{.reason = std::string(reason::kExpired), .final = true};
  }

  const json::Array topics = {json::Array{UsedTopic().ToHex(), CancelledTopic().ToHex()},
                              evm::Word(authorization.from).ToHex(), authorization.nonce.ToHex()};
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<Log> log,
      node_.FindLog(token_.domain().contract, topics, payment.checked_block, block.number));
  // A node's logs can lag behind its state.
  if (!log) return Undecided{};
  ABSL_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt, node_.GetReceipt(log->transaction));
  if (!receipt) return Undecided{};
  if (PaidIn(*receipt, authorization)) return Arrived{receipt->transaction, receipt->block};
  return Refused{.reason = std::string(reason::kSpent), .payers_fault = true, .final = true};
}

absl::StatusOr<std::string_view> Authorizations::ReasonFor(
    const evm::TransferAuthorization& authorization, std::string_view revert) const {
  // The node that reverted may be ahead of the next that we ask, so its words come first.
  if (revert.contains("authorization is used")) return reason::kSpent;
  ABSL_ASSIGN_OR_RETURN(const bool spent, IsSpent(authorization, At::Pending()));
  if (spent) return reason::kSpent;
  if (revert.contains("Pausable")) {
    return absl::FailedPreconditionError("the token's issuer has paused it");
  }
  if (revert.contains("Blacklistable")) {
    const std::string call =
        evm::EncodeCall("isBlacklisted(address)", {evm::Word(authorization.from)});
    ABSL_ASSIGN_OR_RETURN(
        const evm::Word payer_is,
        node_.ReadWord({.to = token_.domain().contract, .data = call}, At::Pending()));
    if (payer_is != evm::Word()) return reason::kBlocked;
    return absl::FailedPreconditionError("the token's issuer has blocked our address");
  }
  if (revert.contains("authorization is not yet")) return reason::kTooEarly;
  if (revert.contains("authorization is expired")) return reason::kExpired;
  if (revert.contains("invalid signature")) return reason::kSignature;
  if (revert.contains("amount exceeds")) return reason::kFunds;
  ABSL_ASSIGN_OR_RETURN(const int64_t balance, token_.Balance(authorization.from, At::Pending()));
  return evm::Word(balance) < authorization.value ? reason::kFunds : reason::kRejected;
}

absl::StatusOr<Fate> Authorizations::ExplainRefusal(const Payment& payment, std::string_view revert,
                                                    const Block& block, absl::Time now) const {
  ABSL_ASSIGN_OR_RETURN(const Fate fate, FateAt(payment, block));
  if (!std::holds_alternative<Undecided>(fate)) return fate;
  ABSL_ASSIGN_OR_RETURN(const std::string_view cause,
                        ReasonFor(SignedOf(payment).authorization, revert));
  // Someone's transaction is spending it, and may be paying us. Or this node's clock is behind that
  // of the one that passed it.
  if (cause == reason::kSpent || cause == reason::kTooEarly) return Undecided{};
  // It was good for long enough when we took it, so running out of time is our fault.
  if (cause == reason::kExpired || now + absl::Seconds(2) >= payment.claim.expires) {
    return Refused{.reason = std::string(reason::kExpired)};
  }
  return Refused{.reason = std::string(cause), .payers_fault = true};
}

}  // namespace tollbox::payment
