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

absl::StatusOr<Fate> Authorizations::ExplainRefusal(const Payment& payment, const Block& block,
                                                    absl::Time now) const {
  ABSL_ASSIGN_OR_RETURN(const Fate fate, FateAt(payment, block));
  if (!std::holds_alternative<Undecided>(fate)) return fate;
  const evm::TransferAuthorization authorization = SignedOf(payment).authorization;
  // Someone's transaction is spending it, and may be paying us.
  ABSL_ASSIGN_OR_RETURN(const bool spent, IsSpent(authorization, At::Pending()));
  if (spent) return Undecided{};
  // It was good for long enough when we took it, so running out of time is our fault.
  if (now + absl::Seconds(2) >= payment.claim.expires) {
    return Refused{.reason = std::string(reason::kExpired)};
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t balance, token_.Balance(authorization.from, At::Pending()));
  const bool short_of_funds = balance < payment.claim.terms.amount();
  return Refused{.reason = std::string(short_of_funds ? reason::kFunds : reason::kRejected),
                 .payers_fault = true};
}

}  // namespace tollbox::payment
