#include "payment-svc/holds/holds.h"

#include "payment-svc/accounts/account.h"
#include "payment-svc/holds/admission.h"

namespace tollbox::payment {
namespace {

using postgres::Transaction;

void ReleasePayment(Transaction& sql, const postgres::Row& job) {
  sql.Execute("UPDATE payments SET state = 'released' WHERE id = $1 AND state = 'held'",
              {job.Text("payment_id")});
}

}  // namespace

absl::StatusOr<Verdict> Holds::Hold(const Order& order, const std::optional<Funds>& funds) {
  return database_.Transact(
      [&](Transaction& sql) { return Admit(sql, order, funds, options_, clock_); });
}

absl::StatusOr<std::optional<Verdict>> Holds::ResumeByKey(const Order& order) {
  return database_.Transact(
      [&](Transaction& sql) { return AdmitByKey(sql, order, options_, clock_); });
}

absl::Status Holds::Renew(const v1::Attempt& attempt, bool caller_gone) {
  return database_.Transact([&](Transaction& sql) {
    const absl::Time now = clock_();
    sql.Execute(R"(
        UPDATE jobs SET lease_until = $3, alive_at = $4, caller_gone = caller_gone OR $5
        WHERE id = $1 AND attempt = $2 AND lease_until IS NOT NULL)",
                {attempt.job_id(), attempt.number(), now + options_.lease, now, caller_gone});
  });
}

absl::StatusOr<std::optional<Payment>> Holds::Capture(const v1::Attempt& attempt,
                                                      const job::v1::Decision& decision) {
  return database_.Transact([&](Transaction& sql) -> std::optional<Payment> {
    const absl::Time now = clock_();
    const std::optional<postgres::Row> job =
        sql.QueryOne(R"(
        UPDATE jobs SET lease_until = $3, alive_at = $4, policy_digest = $5, policy_rule = $6
        WHERE id = $1 AND attempt = $2 AND lease_until IS NOT NULL
        RETURNING payment_id)",
                     {attempt.job_id(), attempt.number(), now + options_.lease, now,
                      decision.policy_digest(), decision.rule()});
    if (!job) return std::nullopt;
    const std::optional<postgres::Row> captured =
        sql.QueryOne(R"(
        UPDATE payments
        SET state = CASE WHEN method = $3 OR account_id IS NOT NULL THEN 'paid' ELSE 'queued' END,
            due_at = CASE WHEN method <> $3 AND account_id IS NULL THEN $2::timestamptz END,
            captured_at = $2
        WHERE id = $1 AND state IN ('held', 'declined') RETURNING *)",
                     {job->Text("payment_id"), now, kFreeMethod});
    if (!captured) return Payment::Find(sql, job->Text("payment_id"));
    Payment payment = Payment::FromRow(*captured);
    if (!payment.claim.account_id.empty()) ChargeAccount(sql, payment, now);
    return payment;
  });
}

absl::Status Holds::Release(const v1::Attempt& attempt, bool delivered) {
  return database_.Transact([&](Transaction& sql) {
    const std::optional<postgres::Row> job =
        sql.QueryOne(R"(
        UPDATE jobs SET lease_until = NULL, alive_at = $3, delivered = delivered OR $4
        WHERE id = $1 AND attempt = $2
        RETURNING payment_id)",
                     {attempt.job_id(), attempt.number(), clock_(), delivered});
    if (job) ReleasePayment(sql, *job);
  });
}

absl::StatusOr<std::vector<std::string>> Holds::ReleaseExpired() {
  return database_.Transact([&](Transaction& sql) {
    std::vector<std::string> ids;
    for (const postgres::Row& job : sql.Query(R"(
        UPDATE jobs SET lease_until = NULL
        WHERE id IN (SELECT id FROM jobs WHERE lease_until <= $1 LIMIT 500 FOR UPDATE SKIP LOCKED)
        RETURNING id, payment_id)",
                                              {clock_()})) {
      ReleasePayment(sql, job);
      ids.push_back(job.Text("id"));
    }
    return ids;
  });
}

}  // namespace tollbox::payment
