// What becomes of a job once it is held. admission.cc has how it comes to be.

#include "payment-svc/holds/holds.h"

#include <absl/strings/escaping.h>

#include <map>

#include "common/postgres/column.h"
#include "libs/crypto/crypto.h"
#include "payment-svc/records/draw_store.h"
#include "payment-svc/records/job_store.h"
#include "payment-svc/records/payment_store.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using postgres::Bytes;
using postgres::Transaction;

using Attempts = std::vector<ChangedAttempt>;

std::vector<std::string> IdsIn(const Attempts& attempts, std::string ChangedAttempt::* id) {
  std::vector<std::string> ids = postgres::Column(attempts, id);
  std::erase(ids, "");
  return ids;
}

const ChangedAttempt* FindAttempt(const Attempts& attempts, const v1::Attempt& wanted) {
  const auto found = std::ranges::find_if(attempts, [&](auto& one) { return one.Is(wanted); });
  return found == attempts.end() ? nullptr : &*found;
}

void ReleaseCharges(Transaction& sql, const Attempts& attempts) {
  payment_store::Release(sql, IdsIn(attempts, &ChangedAttempt::payment_id));
  draw_store::Release(sql, IdsIn(attempts, &ChangedAttempt::draw_id));
}

// Gives them by their jobs' ids, with those that were captured before.
std::map<std::string, Payment> CaptureCharges(Transaction& sql, const Attempts& attempts,
                                              absl::Time now) {
  const auto queued = payment_store::Queue(sql, IdsIn(attempts, &ChangedAttempt::payment_id), now);
  const auto drawn = draw_store::Capture(sql, IdsIn(attempts, &ChangedAttempt::draw_id), now);
  ChargeAccounts(sql, drawn, now);

  std::map<std::string, Payment> charges;
  for (const Payment& payment : queued) charges[payment.job_id] = payment;
  for (const Payment& draw : drawn) charges[draw.job_id] = draw;
  for (const ChangedAttempt& attempt : attempts) {
    if (charges.contains(attempt.job_id)) continue;
    const std::string& id = attempt.draw_id.empty() ? attempt.payment_id : attempt.draw_id;
    charges[attempt.job_id] =
        id.empty() ? Payment::Free(attempt.job_id, State::kPaid) : Payment::Find(sql, id).value();
  }
  return charges;
}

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

absl::Status Holds::Renew(const v1::Attempt& attempt, bool caller_gone) {
  return database_.Transact([&](Transaction& sql) {
    job_store::Renew(sql, attempt, caller_gone, clock_(), options_.lease);
  });
}

absl::StatusOr<std::vector<std::optional<Payment>>> Holds::Capture(
    std::span<const v1::CaptureRequest* const> requests) {
  return database_.TransactByKey([&](Transaction& sql) {
    const absl::Time now = clock_();
    const Attempts live = job_store::Capture(sql, requests, now, options_.lease);
    const std::map<std::string, Payment> charges = CaptureCharges(sql, live, now);
    std::vector<std::optional<Payment>> captured;
    for (const v1::CaptureRequest* request : requests) {
      const ChangedAttempt* attempt = FindAttempt(live, request->attempt());
      captured.push_back(attempt ? std::optional(charges.at(attempt->job_id)) : std::nullopt);
    }
    return captured;
  });
}

absl::StatusOr<std::vector<v1::MarkStartedResponse>> Holds::MarkStarted(
    std::span<const v1::MarkStartedRequest* const> requests) {
  return database_.TransactByKey([&](Transaction& sql) {
    const Attempts marked = job_store::MarkStarted(sql, requests);
    std::vector<v1::MarkStartedResponse> responses;
    for (const v1::MarkStartedRequest* request : requests) {
      responses.emplace_back().set_marked(FindAttempt(marked, request->attempt()) != nullptr);
    }
    return responses;
  });
}

absl::StatusOr<std::vector<v1::ReleaseResponse>> Holds::Release(
    std::span<const v1::ReleaseRequest* const> requests) {
  return database_.TransactByKey([&](Transaction& sql) {
    ReleaseCharges(sql, job_store::Release(sql, requests, clock_()));
    return std::vector<v1::ReleaseResponse>(requests.size());
  });
}

absl::StatusOr<std::vector<std::string>> Holds::ReleaseExpired() {
  return database_.TransactByKey([&](Transaction& sql) {
    const Attempts expired = job_store::ReleaseExpired(sql, clock_());
    ReleaseCharges(sql, expired);
    return postgres::Column(expired, &ChangedAttempt::job_id);
  });
}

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
