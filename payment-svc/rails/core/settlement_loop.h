#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <functional>
#include <string>

#include "common/async/periodic.h"
#include "common/async/worker_pool.h"
#include "payment-svc/rails/core/rail.h"

namespace tollbox::payment {

// Follows the captured payments of a rail that needs no gas key of ours, several at a time, until
// each is decided. All that it knows is in the database, so it can die at any point.
class SettlementLoop {
 public:
  // Hands over a payment in State::kSent, or only looks at a declined one, and says what is known.
  // It is called again while the payment is undecided, perhaps by two replicas at once, so handing
  // over twice must move the money once.
  using Settle = std::function<absl::StatusOr<Fate>(const Payment&)>;

  SettlementLoop(Backend backend, std::string_view method, std::string rail, Settle settle);

  void Wake() { loop_.Wake(); }

 private:
  static constexpr int kAtOnce = 16;

  absl::Duration Step();
  absl::Status Follow(const Payment& payment);

  const Backend backend_;
  const std::string method_;
  const std::string rail_;
  const Settle settle_;
  std::atomic<int> busy_ = 0;
  WorkerPool workers_{kAtOnce, kAtOnce};
  Periodic loop_;
};

}  // namespace tollbox::payment
