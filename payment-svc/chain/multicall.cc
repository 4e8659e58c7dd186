#include "payment-svc/chain/multicall.h"

#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include "common/telemetry/log.h"

namespace tollbox::payment {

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
