#pragma once

#include <absl/synchronization/mutex.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/telemetry/metrics.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// A circuit breaker for each method of payment. A rail may pass a payment's checks and then refuse
// to settle it for a cause of ours, such as an unpaid bill, and every job would then run unpaid.
//
// After each refusal, new payments are refused for a pause. Then they are admitted as trials, until
// one is refused or arrives, so a payment that never reaches the rail uses up nobody's chance. The
// first that arrives resets the breaker. Each replica has its own. Thread-safe.
class Breakers {
 public:
  enum class Ruling {
    kAdmit,
    // Admit it, but take its money before its job runs.
    kTrial,
    kRefuse,
  };

  Breakers(telemetry::Registry& metrics, Clock clock)
      : metrics_(metrics), clock_(std::move(clock)) {}

  // Only for a cause that no payer can bring about. `cause` is for the operator's log.
  void Trip(std::string_view method, std::string_view cause);
  void Reset(std::string_view method);
  // For a new payment that is sound in every other way.
  Ruling Admit(std::string_view method);

 private:
  struct Breaker {
    telemetry::Gauge& suspended;
    std::optional<absl::Time> tripped_at;
    absl::Time next_trial;
  };

  Breaker& Of(std::string_view method) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  telemetry::Registry& metrics_;
  const Clock clock_;
  absl::Mutex mutex_;
  std::map<std::string, Breaker, std::less<>> breakers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::payment
