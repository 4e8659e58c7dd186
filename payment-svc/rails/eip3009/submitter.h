#pragma once

#include <absl/status/statusor.h>

#include <optional>

#include "common/async/task.h"
#include "operations/problem.h"
#include "payment-svc/chain/node.h"
#include "payment-svc/protocols/protocol.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// Whoever puts EIP-3009 authorizations on chain, and pays for the gas. Calls block, and are
// thread-safe.
class Submitter {
 public:
  virtual ~Submitter() = default;

  // As Rail::CheckSetup.
  virtual absl::Status CheckSetup() const = 0;
  // A quick way to find a key's payment sound, which does not block. Nothing if it cannot tell.
  virtual Task<absl::StatusOr<std::optional<Funds>>> Screen(
      const SignedAuthorization& /*payment*/) {
    co_return std::nullopt;
  }
  // Why it could not submit this payment now, though the token would take it.
  virtual absl::StatusOr<std::optional<Problem>> Obstacle(const SignedAuthorization& payment,
                                                          const Block& head) const = 0;
  // Says that a payment has been queued.
  virtual void Wake() = 0;
  // Submits a payment that the books have as paid, and that a reorganization has undone. It may be
  // called again before that is mined. Aborted: it cannot be submitted.
  virtual absl::Status Resubmit(const SignedAuthorization& payment) = 0;
};

}  // namespace tollbox::payment
