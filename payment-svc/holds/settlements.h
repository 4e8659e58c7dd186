#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/async/latch.h"
#include "common/postgres/database.h"
#include "common/telemetry/metrics.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// Payments whose capture has begun, as their settlers see them. Calls block, and are thread-safe.
class Settlements {
 public:
  Settlements(postgres::Database& database, telemetry::Registry& metrics, Clock clock);

  static constexpr size_t kMostDue = 64;

  // Those that want a look now, oldest first.
  absl::StatusOr<std::vector<Payment>> Due(std::string_view method, const std::string& rail);

  // For payments that a transaction of the gas key carries. `store_transaction` gives its id. It is
  // not called, and false is returned, if one of the payments is no longer queued.
  absl::StatusOr<bool> MarkSent(
      std::span<const Payment> payments,
      absl::FunctionRef<int64_t(postgres::Transaction&)> store_transaction);
  // The ids of the transactions that carry a sent payment, and the sent payments of one.
  absl::StatusOr<std::vector<int64_t>> TransactionsInTransit(const std::string& rail);
  absl::StatusOr<std::vector<Payment>> SentIn(int64_t transaction_id);
  // Those of the payments that this transaction still carries go back in the queue.
  absl::Status QueueAgain(std::span<const Payment> payments, int64_t transaction_id);

  // A paid or failed payment never changes again. An undecided one is looked at again later, and
  // less often as it ages.
  absl::Status Record(const Payment& payment, const Fate& fate);
  // For payments that arrived together, in one commit.
  absl::Status RecordArrivals(std::span<const Payment> payments, const Arrived& arrived);

  // Fails what is unsettled on an earlier instance of this local chain, which is gone.
  absl::Status AbandonOtherInstances(const std::string& rail);

  absl::StatusOr<Payment> Get(const std::string& payment_id);

  // Is set when this process next records something of the payment. Call Forget afterwards.
  Latch Watch(const std::string& payment_id);
  void Forget(const std::string& payment_id);
  // The payment as it now stands, if this process has just recorded it as paid. It does not block.
  std::optional<Payment> JustPaid(const Payment& payment);

 private:
  enum class Result { kPaid, kDeclined, kFailed };

  void Announce(const std::vector<const Payment*>& paid, const std::string& reference);
  absl::StatusOr<bool> RecordRefusal(const Payment& payment, const Refused& refused);
  absl::Time NextLook(const Payment& payment) const;

  postgres::Database& database_;
  const Clock clock_;
  telemetry::CounterBy<Result> settlements_total_;
  telemetry::Counter& revenue_dollars_total_;
  absl::Mutex mutex_;
  std::map<std::string, Latch> watched_ ABSL_GUARDED_BY(mutex_);
  // The references of the latest arrivals by their payments' ids, and those ids, oldest first.
  std::map<std::string, std::string> just_paid_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::string> just_paid_order_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tollbox::payment
