#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <optional>
#include <span>
#include <vector>

#include "libs/evm/multicall.h"
#include "payment-svc/chain/node.h"

namespace tollbox::payment {

// The chain's Multicall3, if it has one. Calls block, and are thread-safe.
class Multicall {
 public:
  using Call = evm::multicall::Call;
  using Outcomes = std::vector<evm::multicall::Outcome>;

  // It looks at the contract's code again when its last look is `recheck_after` old.
  Multicall(const Node& node, const evm::Address& sender, absl::Duration recheck_after)
      : node_(node), sender_(sender), recheck_after_(recheck_after) {}

  // Whether the code at its address is Multicall3's.
  absl::StatusOr<bool> IsDeployed() const;

  // REQUIRES, for these two: IsDeployed.
  ContractCall Aggregate(std::span<const Call> calls) const;
  // What each call would return, if they were made in turn with `gas` among them. Nothing if the
  // gas runs out.
  absl::StatusOr<std::optional<Outcomes>> Try(std::span<const Call> calls, int64_t gas,
                                              const At& at) const;

 private:
  const Node& node_;
  const evm::Address sender_;
  const absl::Duration recheck_after_;
  mutable absl::Mutex mutex_;
  mutable std::optional<bool> deployed_ ABSL_GUARDED_BY(mutex_);
  mutable absl::Time checked_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace tollbox::payment
