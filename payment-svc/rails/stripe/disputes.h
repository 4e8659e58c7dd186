#pragma once

#include <atomic>

#include "common/async/periodic.h"
#include "payment-svc/rails/core/rail.h"
#include "payment-svc/rails/stripe/api.h"

namespace tollbox::payment {

// Copies the disputes of our payments from Stripe to the books, and has the credit that they bear
// on looked at. It reads one list for all of them: a payment can be disputed for months, and Stripe
// rations reads. It can die at any point, and replicas may race.
class DisputeWatcher {
 public:
  DisputeWatcher(const StripeApi& api, absl::Duration interval, Backend backend);

  // Stripe has refused to show us disputes, and has not shown them since.
  bool IsRefused() const { return refused_; }
  // Whether the payment is disputed, and neither won nor refunded. It blocks.
  absl::StatusOr<bool> IsUndone(const Payment& paid) const;
  // Lists what is disputed and does not show as frozen credit.
  absl::Status Audit(audit::Page& page) const;

 private:
  absl::Duration Step();
  absl::Status CopyAll();
  absl::Status Copy(const json::Array& disputes);

  const StripeApi& api_;
  const absl::Duration interval_;
  const Backend backend_;
  std::atomic<bool> refused_ = false;
  Periodic loop_;
};

}  // namespace tollbox::payment
