#include "payment-svc/chain/contracts.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "common/telemetry/log.h"
#include "libs/text/text.h"

namespace tollbox::payment {
namespace {

absl::Status Mismatch(const auto&... words) {
  return absl::FailedPreconditionError(absl::StrCat(words...));
}

}  // namespace

absl::Status Token::CheckIdentity() const {
  if (identified_) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const int64_t chain_id, node_.ChainId());
  if (chain_id != domain_.chain_id) {
    return Mismatch("payment.rpc_url serves chain ", chain_id, ", but payment.network is chain ",
                    domain_.chain_id, ". Change one of them.");
  }
  ABSL_RETURN_IF_ERROR(CheckText("name", domain_.name));
  ABSL_RETURN_IF_ERROR(CheckText("version", domain_.version));
  ABSL_ASSIGN_OR_RETURN(
      const evm::Word decimals,
      node_.ReadWord({.to = domain_.contract, .data = evm::EncodeCall("decimals()", {})},
                     At::Latest()));
  if (decimals != evm::Word(6)) {
    return Mismatch("payment.token.address has ", decimals.Saturated(),
                    " decimals. Use a dollar token with 6, such as USDC.");
  }
  identified_ = true;
  return absl::OkStatus();
}

absl::Status Token::CheckText(std::string_view function, std::string_view configured) const {
  const absl::StatusOr<std::string> returned = node_.Read(
      {.to = domain_.contract, .data = evm::EncodeCall(absl::StrCat(function, "()"), {})},
      At::Latest());
  if (absl::IsUnavailable(returned.status())) return returned.status();
  const std::optional<std::string> actual = evm::DecodeString(returned.value_or(""));
  if (!actual) {
    return Mismatch("There is no EIP-3009 token at ", domain_.contract.ToString(),
                    " on this chain. Check payment.token.address.");
  }
  if (*actual == configured) return absl::OkStatus();
  return Mismatch("payment.token.", function, " is ", text::Quote(configured),
                  ", so no signature would be valid. The token's own ", function, " is ",
                  text::Quote(*actual), ": use that.");
}

std::string Token::BalanceCallData(const evm::Address& owner) {
  return evm::EncodeCall("balanceOf(address)", {evm::Word(owner)});
}

absl::StatusOr<int64_t> Token::Balance(const evm::Address& owner, const At& at) const {
  ABSL_ASSIGN_OR_RETURN(
      const evm::Word balance,
      node_.ReadWord({.to = domain_.contract, .data = BalanceCallData(owner)}, at));
  return balance.Saturated();
}

bool Token::IsTransfer(const Log& log, const evm::Address& from, const evm::Address& to,
                       const evm::Word& value) const {
  static const evm::Word event = TransferTopic();
  const std::vector topics = {event, evm::Word(from), evm::Word(to)};
  return log.contract == domain_.contract && log.topics == topics && log.data == value.bytes();
}

absl::StatusOr<bool> Multicall::IsDeployed() const {
  if (const absl::MutexLock lock(mutex_); absl::Now() - checked_ < recheck_after_) {
    return deployed_ == true;
  }
  ABSL_ASSIGN_OR_RETURN(const std::string code, node_.Code(evm::multicall::Contract()));
  const bool deployed = evm::multicall::IsItsCode(code);
  const absl::MutexLock lock(mutex_);
  if (!deployed && deployed_ != false) {
    log::Warning("this chain has no Multicall3, so each payment takes a transaction of its own");
  }
  deployed_ = deployed;
  checked_ = absl::Now();
  return deployed;
}

ContractCall Multicall::Aggregate(std::span<const Call> calls) const {
  return {sender_, evm::multicall::Contract(), evm::multicall::EncodeAggregate(calls)};
}

absl::StatusOr<std::optional<Multicall::Outcomes>> Multicall::Try(std::span<const Call> calls,
                                                                  int64_t gas, const At& at) const {
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> returned,
                        node_.Try(Aggregate(calls), gas, at));
  if (!returned) return std::nullopt;
  return evm::multicall::DecodeAggregate(*returned, calls.size());
}

}  // namespace tollbox::payment
