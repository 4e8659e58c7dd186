#pragma once

#include <memory>

#include "common/async/scope.h"
#include "gateway/request/request.h"
#include "gateway/services/services.h"
#include "tollbox/payment/v1/payment.pb.h"

namespace tollbox::gateway {

// Keeps an attempt's hold alive, in a task of `scope`, and releases it when destroyed. Should that
// be lost, the hold expires.
class Lease final : public Delivery {
 public:
  Lease(const Service& payment, Scope& scope, const payment::v1::Held& held, Latch hung_up);
  Lease(const Lease&) = delete;
  ~Lease() override;

  void MarkDelivered() override;
  // Releases now, so that the caller's next request finds the money free. `never_started` takes
  // back this attempt's MarkStarted, if there was one.
  Task<> Release(bool never_started);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tollbox::gateway
