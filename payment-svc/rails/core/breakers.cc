#include "payment-svc/rails/core/breakers.h"

#include <algorithm>

#include "common/telemetry/log.h"

namespace tollbox::payment {
namespace {

absl::Duration PauseBetweenTrials(absl::Duration tripped_for) {
  return std::clamp(tripped_for / 4, absl::Seconds(1), absl::Minutes(1));
}

}  // namespace

void Breakers::Trip(std::string_view method, std::string_view cause) {
  const absl::MutexLock lock(mutex_);
  Breaker& breaker = Of(method);
  const absl::Time now = clock_();
  breaker.next_trial = now + PauseBetweenTrials(now - breaker.tripped_at.value_or(now));
  if (breaker.tripped_at) return;
  breaker.tripped_at = now;
  breaker.suspended.Set(1);
  log::Error("a rail refuses us, so its payments get 503", {{"method", method}, {"cause", cause}});
}

void Breakers::Reset(std::string_view method) {
  const absl::MutexLock lock(mutex_);
  Breaker& breaker = Of(method);
  if (!breaker.tripped_at) return;
  breaker.tripped_at.reset();
  breaker.suspended.Set(0);
  log::Info("a rail takes our payments again", {{"method", method}});
}

Breakers::Ruling Breakers::Admit(std::string_view method) {
  const absl::MutexLock lock(mutex_);
  const Breaker& breaker = Of(method);
  if (!breaker.tripped_at) return Ruling::kAdmit;
  return clock_() < breaker.next_trial ? Ruling::kRefuse : Ruling::kTrial;
}

Breakers::Breaker& Breakers::Of(std::string_view method) {
  if (const auto found = breakers_.find(method); found != breakers_.end()) return found->second;
  telemetry::Gauge& suspended = metrics_.GetGauge(
      "tollbox_payment_rail_suspended", "1 while a rail refuses us, and its payments get 503.",
      {{"method", std::string(method)}});
  return breakers_.emplace(method, Breaker{.suspended = suspended}).first->second;
}

}  // namespace tollbox::payment
