#pragma once

#include <memory>

#include "common/async/latch.h"
#include "common/async/scope.h"
#include "gateway/services/services.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::gateway {

// Keeps an attempt's hold alive, and releases it when destroyed. Should that be lost, it expires.
class Lease {
 public:
  Lease(const Service& payment, Scope& scope, const payment::v1::Held& held, Latch hung_up);
  Lease(const Lease&) = delete;
  ~Lease();

  void MarkDelivered();
  // Releases now, so that the caller's next request finds the money free.
  Task<> End();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tollbox::gateway
