#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <atomic>
#include <functional>
#include <set>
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
  // over twice must move the money once. PermissionDenied says that the rail refuses us, and not
  // this payment: it trips the method's breaker.
  using Settle = std::function<absl::StatusOr<Fate>(const Payment&)>;

  SettlementLoop(Backend backend, std::string_view method, std::string rail, Settle settle);

  void Wake() { loop_.Wake(); }

 private:
  static constexpr int kAtOnce = 16;

  absl::Duration Step();
  // Keeps the payments that are being handed over from falling due, however long that takes.
  absl::Status RenewTurns();
  // False if this loop is handing the payment over already.
  bool Begin(const Payment& payment);
  absl::Status Follow(const Payment& payment);

  const Backend backend_;
  const std::string method_;
  const std::string rail_;
  const Settle settle_;
  std::atomic<int> busy_ = 0;
  absl::Mutex mutex_;
  std::set<std::string> handing_over_ ABSL_GUARDED_BY(mutex_);
  absl::Time renewed_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  WorkerPool workers_{kAtOnce, kAtOnce};
  Periodic loop_;
};

}  // namespace tollbox::payment
