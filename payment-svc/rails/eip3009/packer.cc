#include "payment-svc/rails/eip3009/packer.h"

#include <absl/status/status_macros.h>

#include "payment-svc/chain/gas.h"
#include "payment-svc/rails/eip3009/authorizations.h"

namespace tollbox::payment {
namespace {

// The trial is at the newest block, whose clock is behind that of the block that will have them.
constexpr absl::Duration kExpiryMargin = absl::Seconds(5);

SignedAuthorization SignedOf(const Payment& payment) {
  return SignedAuthorization::Deserialize(payment.claim.credential);
}

}  // namespace

bool Packer::IsOrdinary(const Payment& payment, absl::Time now) {
  return payment.state == State::kQueued && !payment.was_sent &&
         payment.claim.expires > now + kExpiryMargin &&
         evm::Signature::FromBytes(SignedOf(payment).signature).has_value();
}

absl::StatusOr<SettlementBatch> Packer::Pack(std::span<const Payment> payments) const {
  if (payments.size() == 1) return PackOne(payments.front());
  ABSL_ASSIGN_OR_RETURN(std::vector<Payment> plain, WithoutCode(payments));
  if (plain.empty()) return SettlementBatch{};
  const auto tried = [&](const Payment& payment) {
    return screening_.PassedLately(payment.claim.credential);
  };
  if (std::ranges::all_of(plain, tried)) return BatchOf(std::move(plain));
  ABSL_ASSIGN_OR_RETURN(
      const std::optional<Multicall::Outcomes> outcomes,
      multicall_.Try(TransfersOf(plain), GasForTransfers(plain.size()), At::Latest()));
  if (!outcomes) return SettlementBatch{};
  std::vector<Payment> sound;
  for (size_t i = 0; i < plain.size(); ++i) {
    if ((*outcomes)[i]) sound.push_back(std::move(plain[i]));
  }
  return BatchOf(std::move(sound));
}

absl::StatusOr<SettlementBatch> Packer::PackOne(const Payment& payment) const {
  SettlementBatch batch = BatchOf({payment});
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> returned,
                        node_.Try(batch.call, GasForTransfers(1), At::Latest()));
  return returned ? batch : SettlementBatch{};
}

absl::StatusOr<std::vector<Payment>> Packer::WithoutCode(std::span<const Payment> payments) const {
  std::vector<evm::Address> payers;
  for (const Payment& payment : payments) payers.push_back(SignedOf(payment).authorization.from);
  ABSL_ASSIGN_OR_RETURN(const std::vector<bool> codeless, node_.AreCodeless(payers));
  std::vector<Payment> plain;
  for (size_t i = 0; i < payments.size(); ++i) {
    if (codeless[i]) plain.push_back(payments[i]);
  }
  return plain;
}

Multicall::Call Packer::TransferOf(const Payment& payment) const {
  return {token_.domain().contract, SignedOf(payment).KeyCallData()};
}

std::vector<Multicall::Call> Packer::TransfersOf(std::span<const Payment> payments) const {
  std::vector<Multicall::Call> calls;
  for (const Payment& payment : payments) calls.push_back(TransferOf(payment));
  return calls;
}

SettlementBatch Packer::BatchOf(std::vector<Payment> payments) const {
  SettlementBatch batch{.payments = std::move(payments)};
  std::vector<Multicall::Call> calls = TransfersOf(batch.payments);
  batch.call = calls.size() == 1 ? ContractCall{sender_, calls[0].to, std::move(calls[0].data)}
                                 : multicall_.Aggregate(calls);
  batch.gas_limit = WithMargin(GasForTransfers(calls.size()));
  return batch;
}

}  // namespace tollbox::payment
