#include "payment-svc/books/refund_wallet.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "libs/evm/dollars.h"

namespace tollbox::payment {

RefundWallet::RefundWallet(const ChainSettings& chain, postgres::Database& database,
                           telemetry::Registry& metrics, Clock clock)
    : chain_(chain),
      node_(chain.rpc_urls, chain.rpc_timeout),
      token_(node_, chain.network.usdc),
      gas_(node_, chain.gas_key->address(), chain.max_fee_wei, metrics),
      authorizations_(node_, token_),
      transactions_(database, chain.Rail(), token_.domain().chain_id, *chain.gas_key,
                    std::move(clock)) {}

absl::Status RefundWallet::Authorize(Refund& draft, int64_t outstanding) const {
  const std::optional<evm::Address> recipient = evm::Address::Parse(draft.recipient);
  if (!recipient) return absl::FailedPreconditionError("this job's payer is not a wallet");
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  if (!draft.ordered) ABSL_RETURN_IF_ERROR(CheckWorthItsGas(draft, head));
  ABSL_ASSIGN_OR_RETURN(const int64_t balance, token_.Balance(gas_.address(), At::Latest()));
  if (const int64_t missing = outstanding + draft.amount - balance; missing > 0) {
    return absl::FailedPreconditionError(absl::StrCat(
        "a refund is paid from the gas wallet: send at least ", evm::FormatDollars(missing),
        " USDC to ", gas_.address().ToString(), " first"));
  }
  const evm::TransferAuthorization authorization{
      .from = gas_.address(),
      .to = *recipient,
      .value = evm::Word(draft.amount),
      .valid_before = evm::Word(UINT64_MAX),
      .nonce = evm::Hash("tollbox refund " + draft.job_id)};
  const evm::Signature signature = chain_.gas_key->Sign(authorization.Digest(token_.domain()));
  draft.credential = SignedAuthorization{authorization, signature.ToBytes()}.Serialize();
  draft.checked_block = head.number;
  return absl::OkStatus();
}

absl::Status RefundWallet::CheckWorthItsGas(const Refund& draft, const Block& head) const {
  constexpr double kTransferGas = 80'000;
  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, gas_.MarketFees(head));
  if (!fees) return absl::UnavailableError("fees are above payment.max_fee_gwei");
  const double ether = kTransferGas * static_cast<double>(head.base_fee + fees->priority) / 1e18;
  if (ether * static_cast<double>(chain_.ether_dollars) <=
      static_cast<double>(draft.amount) / 1e6) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      "its gas would cost more than it returns; `tollbox refund` sends it all the same");
}

absl::StatusOr<std::optional<Arrived>> RefundWallet::Carry(const Refund& refund) {
  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  const Block confirmed{.number = std::max<int64_t>(0, head.number - chain_.confirmations + 1)};
  const Payment sought{.claim = {.credential = refund.credential},
                       .checked_block = refund.checked_block};
  ABSL_ASSIGN_OR_RETURN(const Fate fate, authorizations_.FateAt(sought, confirmed));
  if (const auto* arrived = std::get_if<Arrived>(&fate)) return *arrived;
  ABSL_RETURN_IF_ERROR(Send(refund, head));
  return std::nullopt;
}

absl::Status RefundWallet::Send(const Refund& refund, const Block& head) {
  const auto payment = SignedAuthorization::Deserialize(refund.credential);
  const ContractCall call = authorizations_.Transfer(gas_.address(), payment);
  ABSL_ASSIGN_OR_RETURN(const std::vector<OpenTransaction> open, transactions_.Open());
  if (std::ranges::any_of(open, [&](const auto& each) { return each.call.data == call.data; })) {
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const bool spent,
                        authorizations_.IsSpent(payment.authorization, At::Pending()));
  if (spent) return absl::OkStatus();

  ABSL_ASSIGN_OR_RETURN(const std::optional<Fees> fees, gas_.MarketFees(head));
  if (!fees) return absl::UnavailableError("fees are above payment.max_fee_gwei");
  ABSL_ASSIGN_OR_RETURN(const int64_t gas, node_.EstimateGas(call));
  ABSL_ASSIGN_OR_RETURN(const int64_t mined_count,
                        node_.TransactionCount(gas_.address(), At::Latest()));
  ABSL_ASSIGN_OR_RETURN(const std::optional<OpenTransaction> begun,
                        transactions_.Begin({}, call, WithMargin(gas), *fees, mined_count));
  return begun ? node_.Broadcast(begun->signings.front().bytes) : absl::OkStatus();
}

}  // namespace tollbox::payment
