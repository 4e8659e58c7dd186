#include "payment-svc/rails/erc7710/grant.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

namespace tollbox::payment::erc7710 {
namespace {

using evm::Word;

// We pay for these bytes at each redemption.
constexpr size_t kMaxContextBytes = 8192;
constexpr int64_t kDaySeconds = 86'400;
// The year 10000.
constexpr int64_t kNeverSeconds = 253'402'300'800;

std::unexpected<Problem> Unfit(const auto&... words) {
  return Refuse(ProblemKind::kInvalid, "invalid_allowance", absl::StrCat(words...));
}

int64_t NumberIn(std::string_view terms, size_t offset, size_t size) {
  return evm::Word::FromBytes(terms.substr(offset, size)).Saturated();
}

// Its terms are the token, the amount, the period's seconds and the first period's start.
Answer<> ReadLimit(std::string_view terms, const evm::Address& token, Grant& grant) {
  if (!grant.period_terms.empty()) return Unfit("The delegation must have one limit, not several.");
  if (terms.size() != 116) return Unfit("The limit's terms must be 116 bytes.");
  if (!terms.starts_with(token.bytes())) {
    return Unfit("The limit's tokenAddress must be ", token.ToString(), ".");
  }
  grant.daily_limit = NumberIn(terms, 20, 32);
  if (grant.daily_limit == 0) return Unfit("The limit's periodAmount must be above 0.");
  if (NumberIn(terms, 52, 32) != kDaySeconds) {
    return Unfit("The limit's periodDuration must be 86400 seconds, which is a day.");
  }
  const int64_t start = NumberIn(terms, 84, 32);
  if (start == 0 || start >= kNeverSeconds) {
    return Unfit("The limit's startDate must be a time in the past, in Unix seconds.");
  }
  grant.starts = absl::FromUnixSeconds(start);
  grant.period_terms = terms;
  return {};
}

// Its terms are the times after and before which it holds. Zero is no bound.
Answer<> ReadExpiry(std::string_view terms, Grant& grant) {
  if (terms.size() != 32) return Unfit("The timestamp caveat's terms must be 32 bytes.");
  if (const int64_t end = NumberIn(terms, 16, 16); end > 0 && end < kNeverSeconds) {
    grant.expires = std::min(grant.expires, absl::FromUnixSeconds(end));
  }
  return {};
}

// Where the payee stands in the call to the token, and what it must be.
std::string PayeeTerms(const Terms& terms) { return evm::Encode({Word(4), Word(terms.payee)}); }

Answer<> ReadCaveat(const Caveat& caveat, const Terms& terms, Grant& grant) {
  const Contracts& known = terms.contracts;
  if (caveat.enforcer == known.period_transfer) return ReadLimit(caveat.terms, terms.token, grant);
  if (caveat.enforcer == known.timestamp) return ReadExpiry(caveat.terms, grant);
  if (caveat.enforcer == known.allowed_calldata) {
    if (caveat.terms == PayeeTerms(terms)) return {};
    return Unfit("An allowedCalldata caveat may fix only the payee, to ", terms.payee.ToString(),
                 " at startIndex 4.");
  }
  // These hold for every amount or for none, so a trial redemption judges them.
  if (std::ranges::contains(std::array{known.value_lte, known.nonce, known.redeemer},
                            caveat.enforcer)) {
    return {};
  }
  return Unfit("We cannot honour the caveat that ", caveat.enforcer.ToString(),
               " enforces. Leave it out: GET /allowances lists the enforcers that we take.");
}

}  // namespace

std::vector<Caveat> SafeCaveats(const Terms& terms, absl::Time expires) {
  return {{terms.contracts.allowed_calldata, PayeeTerms(terms)},
          {terms.contracts.timestamp, evm::Encode({Word(absl::ToUnixSeconds(expires))})}};
}

Answer<Grant> Grant::Read(std::string_view context, const Terms& terms) {
  const auto chain = context.size() <= kMaxContextBytes ? DecodeContext(context) : std::nullopt;
  if (!chain || chain->empty()) {
    return Unfit("permissionContext must be an ABI-encoded array of delegations, of at most ",
                 kMaxContextBytes, " bytes, as encodeDelegations gives.");
  }
  const Delegation& delegation = chain->front();
  if (chain->size() > 1 || !delegation.IsRoot()) {
    return Unfit("permissionContext must hold one delegation, straight from the paying wallet.");
  }
  if (delegation.delegate != terms.delegate) {
    return Unfit("The delegation's delegate must be ", terms.delegate.ToString(), ".");
  }
  Grant grant{
      .context = std::string(context), .hash = delegation.Hash(), .wallet = delegation.delegator};
  for (const Caveat& caveat : delegation.caveats) {
    if (Answer<> read = ReadCaveat(caveat, terms, grant); !read) {
      return std::unexpected(std::move(read.error()));
    }
  }
  if (grant.period_terms.empty()) {
    return Unfit("The delegation must have a daily limit: the scope erc20PeriodTransfer.");
  }
  return grant;
}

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
