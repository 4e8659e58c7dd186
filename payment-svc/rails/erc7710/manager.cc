#include "payment-svc/rails/erc7710/manager.h"

#include <absl/status/status_macros.h>

#include "payment-svc/rails/erc7710/delegation.h"

namespace tollbox::payment::erc7710 {

using evm::Word;

bool RedeemedIn(const Receipt& receipt, const Token& token, std::string_view call_data,
                const std::string& wallet, int64_t amount) {
  const std::string selector = evm::EncodeCall("transfer(address,uint256)", {});
  const std::optional<evm::Address> from = evm::Address::Parse(wallet);
  const size_t amount_at = call_data.rfind(Word(amount).bytes());
  if (!from || amount_at == std::string::npos || amount_at < selector.size() + 32 ||
      call_data.substr(amount_at - 32 - selector.size(), selector.size()) != selector) {
    return false;
  }
  const evm::Address payee = evm::Address::FromBytes(call_data.substr(amount_at - 20, 20));
  return token.HasTransfer(receipt, *from, payee, Word(amount));
}

ContractCall Manager::Redeem(const Grant& grant, int64_t amount) const {
  return {terms_.delegate, terms_.contracts.manager,
          RedeemCallData(grant.context, terms_.token, terms_.payee, amount)};
}

absl::Status Manager::Try(const Grant& grant) const {
  return node_.Read(Redeem(grant, 0), At::Pending()).status();
}

absl::StatusOr<Observation> Manager::Look(const Grant& grant, const Block& block) const {
  const At at = At::Number(block.number);
  const evm::Address& manager = terms_.contracts.manager;
  // Unlike the trial, this fails where the manager's address has no code.
  ABSL_ASSIGN_OR_RETURN(
      const Word disabled,
      node_.ReadWord(
          {.to = manager, .data = evm::EncodeCall("disabledDelegations(bytes32)", {grant.hash})},
          at));
  const absl::Status trial = Try(grant);
  if (!absl::IsAborted(trial)) ABSL_RETURN_IF_ERROR(trial);

  const std::string ask_available = evm::EncodeCall(
      "getAvailableAmount(bytes32,address,bytes)", {grant.hash, Word(manager)}, grant.period_terms);
  ABSL_ASSIGN_OR_RETURN(
      const Word available,
      node_.ReadWord({.to = terms_.contracts.period_transfer, .data = ask_available}, at));
  ABSL_ASSIGN_OR_RETURN(const int64_t balance, token_.Balance(grant.wallet, at));
  return Observation{.block = block.number,
                     .time = block.time,
                     .redeemable = trial.ok() && disabled == Word(),
                     .available = available.Saturated(),
                     .wallet_balance = balance};
}

}  // namespace tollbox::payment::erc7710
