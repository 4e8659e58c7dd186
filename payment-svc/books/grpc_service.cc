#include "payment-svc/books/grpc_service.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "common/async/latch.h"

namespace tollbox::payment {
namespace {

// To a client, Unavailable means that it did not reach us.
template <typename T>
absl::StatusOr<T> OwnFailure(absl::StatusOr<T> result) {
  if (!absl::IsUnavailable(result.status())) return result;
  return absl::AbortedError(
      absl::StrCat("this could not be finished; try again (", result.status().message(), ")"));
}

}  // namespace

BooksService::BooksService(const Settings& settings, postgres::Database& database,
                           const Rails& rails, telemetry::Registry& metrics, const Clock& clock)
    : ledger_(settings.ledger_address),
      settle_timeout_(settings.settle_timeout),
      sources_{database, ledger_, rails, clock},
      refunder_(rails, database, ledger_, metrics, clock) {}

void BooksService::AddTo(rpc::Server& server) {
  server.Handle(*this, &BooksService::Reconcile, &BooksService::RefundJob,
                &BooksService::RecordRefund);
}

Task<absl::StatusOr<v1::RefundResponse>> BooksService::RecordRefund(v1::RefundRequest request) {
  co_return co_await recorders_.Run([&] { return refunder_.Record(request); });
}

Task<absl::StatusOr<books::v1::ReconcileResponse>> BooksService::Reconcile(
    books::v1::ReconcileRequest request) {
  co_return co_await workers_.Run([&] { return OwnFailure(audit::Reconcile(sources_, request)); });
}

Task<absl::StatusOr<books::v1::RefundJobResponse>> BooksService::RefundJob(
    books::v1::RefundJobRequest request, rpc::Context& context) {
  const std::string job_id = absl::AsciiStrToLower(absl::StripAsciiWhitespace(request.job_id()));
  if (!IsJobId(job_id)) {
    co_return absl::InvalidArgumentError("a job's id is a UUID, as in its reply's jobId");
  }
  CO_ASSIGN_OR_RETURN(const bool stored, co_await workers_.Run([&] {
    return OwnFailure(refunder_.RecordForOperator(job_id));
  }));

  const absl::Time deadline = sources_.clock() + settle_timeout_;
  std::optional<Refund> refund;
  while (true) {
    CO_ASSIGN_OR_RETURN(refund, co_await workers_.Run([&] { return refunder_.Find(job_id); }));
    if (!refund) co_return absl::DataLossError("the job's refund has gone from the books");
    const bool waited_enough = sources_.clock() > deadline || context.cancelled.stop_requested();
    if (!refund->proof_hash.empty() || !refund->obstacle.empty() || waited_enough) break;
    Latch pause;
    co_await pause.WaitFor(absl::Milliseconds(100));
  }

  books::v1::RefundJobResponse response;
  response.set_amount(refund->amount);
  response.set_recipient(refund->recipient);
  response.set_done(!refund->proof_hash.empty());
  response.set_reference(refund->reference);
  response.set_proof_hash(refund->proof_hash);
  response.set_repeated(!stored);
  response.set_price(refund->price);
  response.set_obstacle(refund->obstacle);
  co_return response;
}

}  // namespace tollbox::payment
