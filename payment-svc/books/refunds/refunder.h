#pragma once

#include <absl/status/statusor.h>

#include <list>

#include "common/async/periodic.h"
#include "common/rpc/client/client.h"
#include "payment-svc/books/refunds/refunds.h"
#include "payment-svc/rails/rails.h"

namespace tollbox::payment {

// Pays and logs each stored refund, as soon as that can be done. All that it knows is in the
// database, so it can die at any point. Each rail has its own loop and each refund its own time to
// be tried, so that none holds up another. Calls block, and are thread-safe.
class Refunder {
 public:
  Refunder(const Rails& rails, postgres::Database& database, const rpc::Client& ledger,
           telemetry::Registry& metrics, const Clock& clock);

  // PaymentService.Refund.
  absl::StatusOr<v1::RefundResponse> Record(const v1::RefundRequest& request);
  // The operator's refund. False if the job had one already, which is then tried at once.
  // It fails as Refunds::Draft and DirectRail::PrepareRefund do, and then stores nothing.
  absl::StatusOr<bool> RecordForOperator(const std::string& job_id);
  absl::StatusOr<std::optional<Refund>> Find(const std::string& job_id) {
    return refunds_.Find(job_id);
  }

 private:
  void Wake();
  absl::Duration PayDue(const std::string& rail);
  // OK if it is paid or on its way. Otherwise the message says what stands in the way.
  absl::Status Pay(Refund refund);
  absl::Status Prepare(Refund& refund);
  absl::Duration SweepAndLog();
  absl::Status AppendEntry(const Refund& refund);

  const Rails& rails_;
  const rpc::Client& ledger_;
  const Clock clock_;
  Refunds refunds_;
  Periodic logging_;
  std::list<Periodic> paying_;
};

}  // namespace tollbox::payment
