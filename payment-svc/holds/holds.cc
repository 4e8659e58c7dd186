// What becomes of a job once it is held. admission.cc has how it comes to be.
#include "payment-svc/holds/holds.h"

#include <map>

#include "common/postgres/column.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/records/draw_store.h"
#include "payment-svc/records/job_store.h"
#include "payment-svc/records/payment_store.h"

namespace tollbox::payment {
namespace {

using Attempts = std::vector<ChangedAttempt>;
using postgres::Transaction;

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

}  // namespace tollbox::payment
