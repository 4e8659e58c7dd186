#pragma once

#include "common/rpc/server/server.h"
#include "gateway/admin/gate.h"
#include "tollbox/books/v1/books.pb.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::gateway {

// Serves payment-svc's BooksService and ledger-svc's LogService to administrators.
class BooksService {
 public:
  BooksService(const AdminGate& gate, const Services& services)
      : gate_(gate), services_(services) {}
  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<books::v1::ReconcileResponse>> Reconcile(books::v1::ReconcileRequest request,
                                                               rpc::Context& context);
  Task<absl::StatusOr<books::v1::RefundJobResponse>> RefundJob(books::v1::RefundJobRequest request,
                                                               rpc::Context& context);
  Task<absl::StatusOr<ledger::v1::ReadLogResponse>> ReadLog(ledger::v1::ReadLogRequest request,
                                                            rpc::Context& context);
  Task<absl::StatusOr<ledger::v1::FindEntriesResponse>> FindEntries(
      ledger::v1::FindEntriesRequest request, rpc::Context& context);

  const AdminGate& gate_;
  const Services& services_;
};

}  // namespace tollbox::gateway
