#pragma once

#include "common/async/worker_pool.h"
#include "common/rpc/server/server.h"
#include "payment-svc/books/audit/audit.h"
#include "payment-svc/books/refunds/refunder.h"
#include "payment-svc/books/retention.h"
#include "payment-svc/settings.h"

namespace tollbox::payment {

// BooksService and PaymentService.Refund, whose protos give the contracts.
class BooksService {
 public:
  BooksService(const Settings& settings, postgres::Database& database, const Rails& rails,
               telemetry::Registry& metrics, const Clock& clock);

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<books::v1::ReconcileResponse>> Reconcile(books::v1::ReconcileRequest request);
  Task<absl::StatusOr<books::v1::RefundJobResponse>> RefundJob(books::v1::RefundJobRequest request,
                                                               rpc::Context& context);
  Task<absl::StatusOr<books::v1::PruneResponse>> Prune(books::v1::PruneRequest request,
                                                       rpc::Context& context);
  Task<absl::StatusOr<books::v1::GetGasSpentResponse>> GetGasSpent(
      books::v1::GetGasSpentRequest request);
  Task<absl::StatusOr<v1::RefundResponse>> RecordRefund(v1::RefundRequest request);

  const rpc::Client ledger_;
  const absl::Duration settle_timeout_;
  const audit::Sources sources_;
  Refunder refunder_;
  std::optional<retention::Horizon> horizon_;
  // Its own threads, so that an audit holds up no call.
  WorkerPool workers_{4, 256};
  WorkerPool recorders_{2, 4096};
};

}  // namespace tollbox::payment
