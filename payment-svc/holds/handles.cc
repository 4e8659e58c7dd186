#include "payment-svc/holds/handles.h"

#include <absl/strings/escaping.h>

#include "libs/crypto/crypto.h"
#include "payment-svc/holds/holds.h"
#include "payment-svc/records/job_store.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using postgres::Bytes;
using postgres::Transaction;

// A handle starts no attempt, so nothing else would keep it from collecting a late result just as
// the sweep refunds the job.
bool IsBeingSwept(const Job& job, absl::Time now) {
  return job.started && !job.delivered && !job.result_stored && job.alive_at < now - kRetryWindow;
}

v1::RedeemHandleResponse Redeem(Transaction& sql, const std::string& hash, absl::Time now) {
  v1::RedeemHandleResponse response;
  const std::optional<postgres::Row> row = sql.QueryOne(
      "SELECT jobs.* FROM handles JOIN jobs ON jobs.id = job_id WHERE hash = $1 FOR KEY SHARE OF "
      "jobs",
      {Bytes{hash}});
  if (!row) {
    *response.mutable_refusal() =
        MakeProblem(ProblemKind::kNotFound, "not_found",
                    "There is no such handle. Copy it exactly as the call gave it.");
    return response;
  }
  const Job job = Job::Read(sql, *row);
  const Payment& payment = job.charge;
  if (job.refunded) {
    *response.mutable_refusal() = Refunded(payment.job_id, job.result_lost);
  } else if (job.lease_until > now || IsBeingSwept(job, now) || payment.state == State::kQueued ||
             payment.state == State::kSent) {
    response.mutable_busy()->set_job_id(payment.job_id);
  } else if (payment.state != State::kPaid) {
    *response.mutable_refusal() =
        MakeProblem(ProblemKind::kConflict, "not_finished",
                    "This job ended with no result, and was not charged. Make the call again.");
  } else {
    v1::PaidJob& paid = *response.mutable_paid();
    *paid.mutable_attempt() = job.attempt;
    paid.set_operation(job.operation);
    *paid.mutable_payment() = payment.claim.terms;
    paid.set_delivered(job.delivered);
  }
  return response;
}

}  // namespace

Task<absl::StatusOr<v1::CreateHandleResponse>> Handles::CreateHandle(
    v1::CreateHandleRequest request) {
  v1::CreateHandleResponse response;
  response.set_handle("tbh_" + absl::BytesToHexString(crypto::RandomBytes(16)));
  const std::string hash = crypto::Sha256({response.handle()});
  CO_RETURN_IF_ERROR(co_await store_.Run([&] {
    return database_.Transact(
        [&](Transaction& sql) { job_store::AddHandle(sql, hash, request.job_id()); });
  }));
  co_return response;
}

Task<absl::StatusOr<v1::RedeemHandleResponse>> Handles::RedeemHandle(
    v1::RedeemHandleRequest request) {
  const std::string hash = crypto::Sha256({request.handle()});
  co_return co_await store_.Run([&] {
    return database_.Transact([&](Transaction& sql) { return Redeem(sql, hash, clock_()); });
  });
}

}  // namespace tollbox::payment
