#include "gateway/admin/books_service.h"

namespace tollbox::gateway {
namespace {

// These calls wait on a chain.
constexpr absl::Duration kChainTimeout = absl::Minutes(5);

}  // namespace

void BooksService::AddTo(rpc::Server& server) {
  server.Handle(*this, &BooksService::Reconcile, &BooksService::RefundJob, &BooksService::ReadLog,
                &BooksService::FindEntries);
}

Task<absl::StatusOr<books::v1::ReconcileResponse>> BooksService::Reconcile(
    books::v1::ReconcileRequest request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead("Reconcile", context));
  co_return co_await Forward<books::v1::ReconcileResponse>(services_.payment, request,
                                                           kChainTimeout);
}

Task<absl::StatusOr<books::v1::RefundJobResponse>> BooksService::RefundJob(
    books::v1::RefundJobRequest request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitChange("RefundJob", request.job_id(), context));
  co_return co_await Forward<books::v1::RefundJobResponse>(services_.payment, request,
                                                           kChainTimeout);
}

Task<absl::StatusOr<ledger::v1::ReadLogResponse>> BooksService::ReadLog(
    ledger::v1::ReadLogRequest request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead("ReadLog", context));
  co_return co_await Forward<ledger::v1::ReadLogResponse>(services_.ledger, request);
}

Task<absl::StatusOr<ledger::v1::FindEntriesResponse>> BooksService::FindEntries(
    ledger::v1::FindEntriesRequest request, rpc::Context& context) {
  CO_RETURN_IF_ERROR(co_await gate_.AdmitRead("FindEntries", context));
  co_return co_await Forward<ledger::v1::FindEntriesResponse>(services_.ledger, request);
}

}  // namespace tollbox::gateway
