#include "payment-svc/methods/erc7710_manager.h"

#include <absl/status/status_macros.h>

#include "payment-svc/chain/wallet_signature.h"
#include "payment-svc/methods/erc7710_delegation.h"

namespace tollbox::payment::erc7710 {

using evm::Word;

ContractCall Manager::Redeem(const Grant& grant, int64_t amount) const {
  return {terms_.delegate, terms_.contracts.manager,
          RedeemCallData(grant.context, terms_.token, terms_.payee, amount)};
}

bool Manager::PaidIn(const Receipt& receipt, const evm::Address& wallet, int64_t amount) const {
  return std::ranges::any_of(receipt.logs, [&](const Log& log) {
    return token_.IsTransfer(log, wallet, terms_.payee, Word(amount));
  });
}

absl::Status Manager::Try(const Grant& grant) const {
  return node_.Read(Redeem(grant, 0), At::Pending()).status();
}

absl::StatusOr<Sighting> Manager::Look(const Grant& grant, const Block& block) const {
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
  return Sighting{.block = block.number,
                  .time = block.time,
                  .redeemable = trial.ok() && disabled == Word(),
                  .available = available.Saturated(),
                  .wallet_balance = balance};
}

absl::StatusOr<bool> Manager::IsSignedBy(const evm::Address& wallet, const Word& digest,
                                         std::string_view signature) const {
  return WalletAccepts(node_, wallet, digest, signature);
}

}  // namespace tollbox::payment::erc7710
