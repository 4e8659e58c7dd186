#pragma once

#include <absl/status/statusor.h>

#include "common/async/worker_pool.h"
#include "common/postgres/database.h"
#include "payment-svc/records/clock.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::payment {

// Secrets that stand for jobs whose callers could not wait. Thread-safe.
// Its methods are PaymentService's, whose proto gives their contracts.
class Handles {
 public:
  Handles(postgres::Database& database, Clock clock)
      : database_(database), clock_(std::move(clock)) {}

  Task<absl::StatusOr<v1::CreateHandleResponse>> CreateHandle(v1::CreateHandleRequest request);
  Task<absl::StatusOr<v1::RedeemHandleResponse>> RedeemHandle(v1::RedeemHandleRequest request);

 private:
  postgres::Database& database_;
  const Clock clock_;
  WorkerPool store_{1, 1024};
};

}  // namespace tollbox::payment
