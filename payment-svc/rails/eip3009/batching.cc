#include "payment-svc/rails/eip3009/batching.h"

#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include "payment-svc/rails/eip3009/authorizations.h"

namespace tollbox::payment {
namespace {

constexpr int64_t kGasForARead = 20'000;
// About as long as a hosted node takes to answer, so asking again would give no fresher news.
constexpr absl::Duration kHeadLife = absl::Milliseconds(40);
// An eighth of a block on Base.
constexpr absl::Duration kPassLife = absl::Milliseconds(250);

std::optional<evm::Word> WordIn(const evm::multicall::Outcome& outcome) {
  return outcome.and_then(evm::DecodeWord);
}

// The trial is at the newest block, whose clock is behind that of the block that will have them.
constexpr absl::Duration kExpiryMargin = absl::Seconds(5);

}  // namespace

std::optional<Block> Screening::JustPassedAt(std::string_view credential) const {
  const absl::MutexLock lock(mutex_);
  const Pass& pass = last_lone_pass_;
  if (pass.credential != credential || absl::Now() - pass.time > kHeadLife) return std::nullopt;
  return pass.head;
}

bool Screening::PassedLately(const std::string& credential) const {
  const absl::MutexLock lock(mutex_);
  const auto pass = passed_.find(credential);
  return pass != passed_.end() && absl::Now() - pass->second <= kPassLife;
}

absl::StatusOr<std::vector<std::optional<Funds>>> Screening::Ask(Round round) {
  const size_t count = round.size();
  std::vector<std::optional<Funds>> found(count);
  ABSL_RETURN_IF_ERROR(token_.CheckIdentity());
  ABSL_ASSIGN_OR_RETURN(const bool deployed, multicall_.IsDeployed());
  if (!deployed) return found;

  // Balances come before the trials, which change them.
  std::vector<Multicall::Call> calls;
  for (const SignedAuthorization* payment : round) {
    calls.push_back(
        {token_.domain().contract, Token::BalanceCallData(payment->authorization.from)});
  }
  for (const SignedAuthorization* payment : round) {
    calls.push_back({token_.domain().contract, payment->KeyCallData()});
  }
  calls.push_back(evm::multicall::EtherBalance(gas_.address()));

  ABSL_ASSIGN_OR_RETURN(const Block head, node_.GetBlock(At::Latest()));
  const int64_t gas = GasForTransfers(count) + kGasForARead * (std::ssize(round) + 1);
  ABSL_ASSIGN_OR_RETURN(const std::optional<Multicall::Outcomes> outcomes,
                        multicall_.Try(calls, gas, At::Number(head.number)));
  const std::optional<evm::Word> wei = outcomes ? WordIn(outcomes->back()) : std::nullopt;
  if (!wei) return found;
  ABSL_ASSIGN_OR_RETURN(const std::optional<Problem> obstacle, gas_.Obstacle(head, *wei));
  for (size_t i = 0; i < count; ++i) {
    const std::optional<evm::Word> balance = WordIn((*outcomes)[i]);
    if (!balance || !(*outcomes)[count + i]) continue;
    found[i] = Funds{.unpayable = obstacle, .balance = balance->Saturated(), .block = head.number};
    if (obstacle) continue;
    ABSL_ASSIGN_OR_RETURN(found[i]->unpayable,
                          gas_.Unprofitable(round[i]->authorization.value.Saturated(), {}, head));
  }
  Remember(round, found, head);
  return found;
}

void Screening::Remember(Round round, const std::vector<std::optional<Funds>>& found,
                         const Block& head) {
  const absl::Time now = absl::Now();
  const absl::MutexLock lock(mutex_);
  std::erase_if(passed_, [&](const auto& pass) { return now - pass.second > kPassLife; });
  for (size_t i = 0; i < round.size(); ++i) {
    if (found[i]) passed_[round[i]->Serialize()] = now;
  }
  if (round.size() == 1 && found.front()) last_lone_pass_ = {round.front()->Serialize(), head, now};
}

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

std::vector<Multicall::Call> Packer::TransfersOf(std::span<const Payment> payments) const {
  std::vector<Multicall::Call> calls;
  for (const Payment& payment : payments) {
    calls.push_back({token_.domain().contract, SignedOf(payment).KeyCallData()});
  }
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
