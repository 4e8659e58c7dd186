#pragma once

#include <absl/status/statusor.h>

#include "common/async/periodic.h"
#include "common/rpc/client.h"
#include "payment-svc/books/refund_wallet.h"

namespace tollbox::payment {

// Takes refunds, and runs the loop that pays and logs each. All that it knows is in the database,
// so it can die at any point. Calls block, and are thread-safe.
class Refunder {
 public:
  Refunder(const Settings& settings, postgres::Database& database, const rpc::Client& ledger,
           telemetry::Registry& metrics, const Clock& clock);

  // Stores the job's refund, which will then be finished. False if it had one already.
  // It fails as Refunds::Draft and RefundWallet::Authorize do.
  absl::StatusOr<bool> Begin(const std::string& job_id);
  absl::StatusOr<std::optional<Refund>> Find(const std::string& job_id) {
    return refunds_.Find(job_id);
  }

 private:
  absl::Duration Step();
  absl::Status Advance(const Refund& refund);
  absl::Status AdvanceOnStripe(const Refund& refund);
  absl::Status AppendEntry(const Refund& refund);

  const Settings& settings_;
  const rpc::Client& ledger_;
  Refunds refunds_;
  // Null with no gas key.
  const std::unique_ptr<RefundWallet> wallet_;
  telemetry::Counter& refunded_dollars_total_;
  Periodic loop_;
};

}  // namespace tollbox::payment
