#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "libs/evm/dollars.h"
#include "payment-svc/rails/eip3009/eip3009.h"

namespace tollbox::payment {
namespace {

absl::Status CheckWorthItsGas(const Chain& chain, const Refund& refund, const Block& head) {
  constexpr double kTransferGas = 80'000;
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, chain.sender()->gas().MarketFees(head));
  if (!fees) return absl::UnavailableError("fees are above payment.max_fee_gwei");
  const double ether = kTransferGas * static_cast<double>(head.base_fee + fees->priority) / 1e18;
  if (ether * static_cast<double>(chain.settings().ether_dollars) <=
      static_cast<double>(refund.amount) / 1e6) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      "its gas would cost more than it returns; `tollbox refund` sends it all the same");
}

absl::Status CheckWalletCovers(const Token& token, const evm::Address& wallet, int64_t amount) {
  ABSL_ASSIGN_OR_RETURN(const int64_t balance, token.Balance(wallet, At::Latest()));
  if (balance >= amount) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("a refund is paid from the gas wallet: send at least ",
                   evm::FormatDollars(amount - balance), " USDC to ", wallet.ToString(), " first"));
}

}  // namespace

absl::Status Eip3009::PrepareRefund(Refund& refund, int64_t outstanding) const {
  const std::optional<evm::Address> recipient = evm::Address::Parse(refund.recipient);
  if (!recipient) return absl::FailedPreconditionError("this job's payer is not a wallet");
  const evm::PrivateKey& key = *settings_.gas_key;
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  if (!refund.ordered) ABSL_RETURN_IF_ERROR(CheckWorthItsGas(chain_, refund, head));
  ABSL_RETURN_IF_ERROR(CheckWalletCovers(token_, key.address(), outstanding + refund.amount));
  const evm::TransferAuthorization authorization{
      .from = key.address(),
      .to = *recipient,
      .value = evm::Word(refund.amount),
      .valid_before = evm::Word(UINT64_MAX),
      .nonce = evm::Hash("tollbox refund " + refund.job_id)};
  const evm::Signature signature = key.Sign(authorization.Digest(token_.domain()));
  refund.credential = SignedAuthorization{authorization, signature.ToBytes()}.Serialize();
  refund.checked_block = head.number;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Arrived>> Eip3009::PayRefund(const Refund& refund) {
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  ABSL_ASSIGN_OR_RETURN(const Block confirmed, chain_.ConfirmedBlock(head, refund.amount));
  const Payment sought{.claim = {.credential = refund.credential},
                       .checked_block = refund.checked_block};
  ABSL_ASSIGN_OR_RETURN(const Fate fate, authorizations_.FateAt(sought, confirmed));
  if (const auto* arrived = std::get_if<Arrived>(&fate)) return *arrived;

  const auto transfer = SignedAuthorization::Deserialize(refund.credential);
  ABSL_ASSIGN_OR_RETURN(const bool spent,
                        authorizations_.IsSpent(transfer.authorization, At::Pending()));
  if (spent) return std::nullopt;
  // An earlier gas key may have signed it. That signature never expires, so a second one from
  // today's key could pay the refund twice.
  Sender& sender = *chain_.sender();
  const absl::Status sent =
      sender.SendUnlessPending(authorizations_.Transfer(sender.gas().address(), transfer));
  if (absl::IsAborted(sent)) {
    ABSL_RETURN_IF_ERROR(CheckWalletCovers(token_, transfer.authorization.from, refund.amount));
  }
  ABSL_RETURN_IF_ERROR(sent);
  return std::nullopt;
}

}  // namespace tollbox::payment
