#pragma once

#include "common/async/task.h"
#include "payment-svc/methods/credential.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// How long after its job a payment must still be good, so that there is time to settle it.
inline constexpr absl::Duration kSettlingMargin = absl::Seconds(10);

// A Tempo transaction expires in seconds, and only charging a card shows whether it is good.
inline bool CapturesFirst(std::string_view method) {
  return method == kTempoMethod || method == kStripeMethod;
}

// Later times than the year 9999 mean never.
inline absl::Time TimeOf(const evm::Word& seconds) {
  return seconds.Saturated() < 253'402'300'800 ? absl::FromUnixSeconds(seconds.Saturated())
                                               : absl::InfiniteFuture();
}

// What a new payment must be good for.
struct Bill {
  int64_t amount = 0;
  absl::Duration run_time;
};

// One way to move money, in whatever envelope it arrives. Thread-safe.
class Method {
 public:
  virtual ~Method() = default;

  virtual bool Takes(const Credential& credential) const = 0;
  // Checks only who signed, since the payment may be a repeat of one that was settled long ago.
  virtual Task<Answer<Claim>> Verify(const Credential& credential) = 0;
  // For a claim that names nobody: the payer that its request's idempotency key shows, if any.
  virtual void Attribute(Claim& /*claim*/, std::string_view /*idempotency_key*/) const {}
  // Checks all the rest, for a claim that is new or was released.
  virtual Task<Funds> Inspect(const Claim& claim, const Bill& bill) = 0;
  // Says that a payment of this method has been queued.
  virtual void Wake() = 0;
  // Blocks. FailedPrecondition: the config does not fit the rail. Unavailable: it is down.
  virtual absl::Status CheckRail() const { return absl::OkStatus(); }
};

}  // namespace tollbox::payment
