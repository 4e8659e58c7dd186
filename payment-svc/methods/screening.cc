#include "payment-svc/methods/screening.h"

#include <absl/status/status_macros.h>

#include "payment-svc/methods/authorizations.h"

namespace tollbox::payment {
namespace {

constexpr int64_t kGasForARead = 20'000;

std::optional<evm::Word> WordIn(const evm::multicall::Outcome& outcome) {
  return outcome.and_then(evm::DecodeWord);
}

}  // namespace

absl::StatusOr<std::vector<std::optional<Funds>>> Screening::Ask(Round round) const {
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
  }
  return found;
}

}  // namespace tollbox::payment
