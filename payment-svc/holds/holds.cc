#include "payment-svc/holds/holds.h"

#include <map>
#include <set>

#include "common/postgres/column.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/holds/admission.h"
#include "payment-svc/holds/past.h"

namespace tollbox::payment {
namespace {

using postgres::Column;
using postgres::Row;
using postgres::Transaction;

std::string JobOf(const auto* request) { return request->attempt().job_id(); }
int NumberOf(const auto* request) { return request->attempt().number(); }

std::vector<std::string> PaymentIds(const std::vector<Row>& jobs) {
  return Column(jobs, [](const Row& job) { return job.Text("payment_id"); });
}

bool LacksFunds(const Asking& asking) { return asking.order.BringsPayment() && !asking.funds; }

// It decides nothing, so it needs no lock.
std::vector<std::optional<Verdict>> AskForFunds(Transaction& sql, std::span<const Asking> askings,
                                                absl::Time now) {
  std::vector<Order> orders;
  for (const Asking& asking : askings) orders.push_back(asking.order);
  std::vector<std::optional<Verdict>> verdicts;
  for (const Past& past : Past::Of(sql, orders, now)) {
    verdicts.push_back(past.empty() ? std::optional<Verdict>(NeedsFunds{}) : std::nullopt);
  }
  return verdicts;
}

// Here and below, a state that is a parameter keeps the plan from reading an index of all holds.
void ReleasePayments(Transaction& sql, const std::vector<Row>& jobs) {
  if (jobs.empty()) return;
  sql.Execute("UPDATE payments SET state = 'released' WHERE id = ANY($1) AND state = $2",
              {PaymentIds(jobs), NameOf(State::kHeld)});
}

// Gives the payments by their ids, with those that were captured before.
std::map<std::string, Payment> CapturePayments(Transaction& sql,
                                               const std::vector<std::string>& ids,
                                               absl::Time now) {
  std::map<std::string, Payment> payments;
  std::vector<const Payment*> draws;
  for (const Row& row : sql.Query(R"(
      UPDATE payments
      SET state = CASE WHEN method = $3 OR account_id IS NOT NULL THEN 'paid' ELSE 'queued' END,
          due_at = CASE WHEN method <> $3 AND account_id IS NULL THEN $2::timestamptz END,
          captured_at = $2
      WHERE id = ANY($1) AND state = ANY($4) RETURNING *)",
                                  {ids, now, kFreeMethod, "{held,declined}"})) {
    const Payment& payment = payments[row.Text("id")] = Payment::FromRow(row);
    if (!payment.claim.account_id.empty()) draws.push_back(&payment);
  }
  ChargeAccounts(sql, draws, now);
  for (const std::string& id : ids) {
    if (!payments.contains(id)) payments[id] = Payment::Find(sql, id).value();
  }
  return payments;
}

}  // namespace

absl::StatusOr<Verdict> Holds::Hold(const Order& order, const std::optional<Funds>& funds) {
  return database_.TransactByKey(
      [&](Transaction& sql) { return Admit(sql, {order, funds}, options_, clock_); });
}

absl::StatusOr<std::vector<std::optional<Verdict>>> Holds::HoldNew(
    std::span<const Asking> askings) {
  if (std::ranges::all_of(askings, LacksFunds)) {
    return database_.LookUp([&](Transaction& sql) { return AskForFunds(sql, askings, clock_()); });
  }
  return database_.TransactByKey(
      [&](Transaction& sql) { return AdmitNew(sql, askings, options_, clock_); });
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

absl::StatusOr<std::vector<std::optional<Payment>>> Holds::Capture(
    std::span<const v1::CaptureRequest* const> requests) {
  using Request = const v1::CaptureRequest*;
  return database_.TransactByKey([&](Transaction& sql) {
    const absl::Time now = clock_();
    // With IS NOT NULL, the plan might read the index of all leases.
    const std::vector<Row> jobs = sql.Query(
        R"(
        UPDATE jobs SET lease_until = $4, alive_at = $5, decision = told
        FROM unnest($1::uuid[], $2::int[], $3::bytea[]) AS asked (job, number, told)
        WHERE id = job AND attempt = number AND num_nulls(lease_until) = 0 AND NOT refunded
        RETURNING id, number, payment_id)",
        {Column(requests, JobOf<v1::CaptureRequest>),
         Column(requests, NumberOf<v1::CaptureRequest>),
         postgres::BytesArray{Column(
             requests, [](Request request) { return request->decision().SerializeAsString(); })},
         now + options_.lease, now});
    const std::map<std::string, Payment> payments = CapturePayments(sql, PaymentIds(jobs), now);

    std::map<std::pair<std::string, int64_t>, const Payment*> by_attempt;
    for (const Row& job : jobs) {
      by_attempt[{job.Text("id"), job.Integer("number")}] = &payments.at(job.Text("payment_id"));
    }
    std::vector<std::optional<Payment>> captured;
    for (const Request request : requests) {
      const Payment* payment = by_attempt[{JobOf(request), NumberOf(request)}];
      captured.push_back(payment == nullptr ? std::nullopt : std::optional(*payment));
    }
    return captured;
  });
}

absl::StatusOr<std::vector<v1::MarkStartedResponse>> Holds::MarkStarted(
    std::span<const v1::MarkStartedRequest* const> requests) {
  return database_.TransactByKey([&](Transaction& sql) {
    std::set<std::pair<std::string, int64_t>> marked;
    for (const Row& job : sql.Query(R"(
        UPDATE jobs SET started_by = number
        FROM unnest($1::uuid[], $2::int[]) AS asked (job, number)
        WHERE id = job AND number = attempt AND num_nulls(lease_until) = 0 AND NOT refunded
          AND coalesce(started_by, number) = number
        RETURNING id, number)",
                                    {Column(requests, JobOf<v1::MarkStartedRequest>),
                                     Column(requests, NumberOf<v1::MarkStartedRequest>)})) {
      marked.emplace(job.Text("id"), job.Integer("number"));
    }
    std::vector<v1::MarkStartedResponse> responses;
    for (const v1::MarkStartedRequest* request : requests) {
      responses.emplace_back().set_marked(marked.contains({JobOf(request), NumberOf(request)}));
    }
    return responses;
  });
}

absl::StatusOr<std::vector<v1::ReleaseResponse>> Holds::Release(
    std::span<const v1::ReleaseRequest* const> requests) {
  return database_.TransactByKey([&](Transaction& sql) {
    // One attempt may be named twice.
    ReleasePayments(sql,
                    sql.Query(R"(
        UPDATE jobs SET lease_until = NULL, alive_at = $5, delivered = delivered OR arrived,
            started_by = CASE WHEN idle THEN nullif(started_by, number) ELSE started_by END
        FROM (SELECT job, number, bool_or(arrived) AS arrived, bool_and(idle) AS idle
              FROM unnest($1::uuid[], $2::int[], $3::bool[], $4::bool[])
                   AS asked (job, number, arrived, idle)
              GROUP BY job, number) AS asked
        WHERE id = job AND attempt = number
        RETURNING payment_id)",
                              {Column(requests, JobOf<v1::ReleaseRequest>),
                               Column(requests, NumberOf<v1::ReleaseRequest>),
                               Column(requests, &v1::ReleaseRequest::delivered),
                               Column(requests, &v1::ReleaseRequest::never_started), clock_()}));
    return std::vector<v1::ReleaseResponse>(requests.size());
  });
}

absl::StatusOr<std::vector<std::string>> Holds::ReleaseExpired() {
  return database_.TransactByKey([&](Transaction& sql) {
    const std::vector<Row> jobs = sql.Query(R"(
        UPDATE jobs SET lease_until = NULL
        WHERE id IN (SELECT id FROM jobs WHERE lease_until <= $1 LIMIT 500 FOR UPDATE SKIP LOCKED)
        RETURNING id, payment_id)",
                                            {clock_()});
    ReleasePayments(sql, jobs);
    return Column(jobs, [](const Row& job) { return job.Text("id"); });
  });
}

}  // namespace tollbox::payment
