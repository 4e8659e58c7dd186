#include "payment-svc/books/grpc_service.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "common/async/latch.h"
#include "payment-svc/chain/gas_meter.h"

namespace tollbox::payment {
namespace {

// To a client, Unavailable means that it did not reach us, and PermissionDenied that its own
// key was refused.
template <typename T>
absl::StatusOr<T> OwnFailure(absl::StatusOr<T> result) {
  if (!absl::IsUnavailable(result.status()) && !absl::IsPermissionDenied(result.status())) {
    return result;
  }
  return absl::AbortedError(
      absl::StrCat("this could not be finished; try again (", result.status().message(), ")"));
}

}  // namespace

BooksService::BooksService(const Settings& settings, postgres::Database& database,
                           const Rails& rails, telemetry::Registry& metrics, const Clock& clock)
    : ledger_(settings.ledger_address),
      settle_timeout_(settings.settle_timeout),
      sources_{database, ledger_, rails, clock},
      refunder_(rails, database, ledger_, metrics, clock) {
  if (settings.retention > absl::ZeroDuration()) horizon_.emplace(sources_, settings.retention);
}

void BooksService::AddTo(rpc::Server& server) {
  server.Handle(*this, &BooksService::Reconcile, &BooksService::RefundJob,
                &BooksService::GetGasSpent, &BooksService::Prune, &BooksService::RecordRefund);
}

Task<absl::StatusOr<v1::RefundResponse>> BooksService::RecordRefund(v1::RefundRequest request) {
  co_return co_await recorders_.Run([&] { return refunder_.Record(request); });
}

Task<absl::StatusOr<books::v1::ReconcileResponse>> BooksService::Reconcile(
    books::v1::ReconcileRequest request) {
  co_return co_await workers_.Run([&] { return OwnFailure(audit::Reconcile(sources_, request)); });
}

Task<absl::StatusOr<books::v1::PruneResponse>> BooksService::Prune(books::v1::PruneRequest request,
                                                                   rpc::Context& context) {
  const absl::Time before = absl::FromUnixSeconds(request.before().seconds());
  // Each call is an entry in the log, so it does many pages.
  const absl::Time deadline = sources_.clock() + absl::Seconds(30);
  books::v1::PruneResponse progress;
  progress.set_next_page_token(request.page_token());
  do {
    const absl::Status pruned =
        co_await workers_.Run([&] { return retention::PrunePage(sources_, before, progress); });
    if (!pruned.ok()) co_return OwnFailure<books::v1::PruneResponse>(pruned);
  } while (!progress.next_page_token().empty() && sources_.clock() < deadline &&
           !context.cancelled.stop_requested());
  co_return progress;
}

Task<absl::StatusOr<books::v1::GetGasSpentResponse>> BooksService::GetGasSpent(
    books::v1::GetGasSpentRequest request) {
  co_return co_await workers_.Run([&] {
    return OwnFailure(sources_.database.Transact(
        [&](postgres::Transaction& sql) { return ReadGasSpent(sql, request); }));
  });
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
