#include "payment-svc/records/job_store.h"

#include "common/postgres/column.h"

namespace tollbox::payment {

Job Job::Read(postgres::Transaction& sql, const postgres::Row& row) {
  Job job{.operation = row.Text("operation"),
          .request_digest = row.Bytes("request_digest"),
          .lease_until = row.Time("lease_until"),
          .alive_at = row.Time("alive_at"),
          .started = !row.IsNull("started_by"),
          .result_stored = row.Flag("result_stored"),
          .delivered = row.Flag("delivered"),
          .refunded = row.Flag("refunded"),
          .result_lost = row.Flag("result_lost")};
  job.attempt.set_job_id(row.Text("id"));
  job.attempt.set_number(static_cast<int>(row.Integer("attempt")));
  if (!job.decision.ParseFromString(row.Bytes("decision"))) job.decision.Clear();
  if (row.IsNull("payment_id")) {
    job.charge = Payment::Free(row.Text("id"), row.Flag("captured") ? State::kPaid : State::kHeld);
    job.charge.claim.terms.set_protocol(row.Text("free_protocol"));
  } else {
    job.charge = Payment::Find(sql, row.Text("payment_id")).value();
  }
  return job;
}

namespace job_store {
namespace {

using postgres::BytesArray;
using postgres::Column;
using postgres::Transaction;

constexpr auto kJobId = [](const auto* request) { return request->attempt().job_id(); };
constexpr auto kNumber = [](const auto* request) { return request->attempt().number(); };
constexpr auto kPayer = [](const Order& order) { return order.claim.payer; };

std::vector<ChangedAttempt> Changed(const std::vector<postgres::Row>& rows) {
  std::vector<ChangedAttempt> attempts;
  for (const postgres::Row& row : rows) {
    ChangedAttempt& attempt = attempts.emplace_back(row.Text("id"), row.Integer("attempt"));
    const bool draws = row.Text("payer").starts_with(kAccountPayerPrefix);
    (draws ? attempt.draw_id : attempt.payment_id) = row.Text("payment_id");
  }
  return attempts;
}

}  // namespace

void Insert(Transaction& sql, std::span<const PlacedOrder> orders, absl::Time now,
            absl::Duration lease) {
  if (orders.empty()) return;
  sql.Execute(
      R"(
      INSERT INTO jobs (id, payer, operation, request_digest, payment_id, free_protocol, attempt,
                        lease_until, alive_at, created_at)
      SELECT id, payer, operation, digest, nullif(charge, ''),
             CASE charge WHEN '' THEN protocol END, 1, $7::timestamptz, $8::timestamptz, $8
      FROM unnest($1::uuid[], $2::text[], $3::text[], $4::bytea[], $5::text[], $6::text[])
           AS orders (id, payer, operation, digest, charge, protocol))",
      {Column(orders, &PlacedOrder::job_id), Column(orders, kPayer),
       Column(orders, &Order::operation), BytesArray{Column(orders, &Order::request_digest)},
       Column(orders, [](const Order& order) { return order.claim.id; }),
       Column(orders, [](const Order& order) { return order.claim.terms.protocol(); }), now + lease,
       now});
}

void BindKeys(Transaction& sql, std::span<const PlacedOrder> orders) {
  if (orders.empty()) return;
  sql.Execute(R"(
      INSERT INTO idempotency_keys (payer, key, job_id)
      SELECT * FROM unnest($1::text[], $2::text[], $3::uuid[]) ON CONFLICT DO NOTHING)",
              {Column(orders, kPayer), Column(orders, &Order::idempotency_key),
               Column(orders, &PlacedOrder::job_id)});
}

void AddHandle(Transaction& sql, const std::string& hash, const std::string& job_id) {
  sql.Execute("INSERT INTO handles VALUES ($1, $2) ON CONFLICT DO NOTHING",
              {postgres::Bytes{hash}, job_id});
}

v1::Attempt NextAttempt(Transaction& sql, const std::string& job_id, const std::string& charge_id,
                        absl::Time now, absl::Duration lease) {
  const postgres::Row job = *sql.QueryOne(R"(
      UPDATE jobs SET attempt = attempt + 1, payment_id = nullif($2, ''), lease_until = $3,
                      alive_at = $4, caller_gone = false
      WHERE id = $1 RETURNING attempt)",
                                          {job_id, charge_id, now + lease, now});
  v1::Attempt attempt;
  attempt.set_job_id(job_id);
  attempt.set_number(static_cast<int>(job.Integer("attempt")));
  return attempt;
}

void Renew(Transaction& sql, const v1::Attempt& attempt, bool caller_gone, absl::Time now,
           absl::Duration lease) {
  sql.Execute(R"(
      UPDATE jobs SET lease_until = $3, alive_at = $4, caller_gone = caller_gone OR $5
      WHERE id = $1 AND attempt = $2 AND lease_until IS NOT NULL)",
              {attempt.job_id(), attempt.number(), now + lease, now, caller_gone});
}

void KeepAlive(Transaction& sql, const std::string& job_id, absl::Time now) {
  sql.Execute("UPDATE jobs SET alive_at = $2 WHERE id = $1", {job_id, now});
}

// Here and below, IS NOT NULL in place of num_nulls might have the plan read the index of all
// leases.
std::vector<ChangedAttempt> Capture(Transaction& sql,
                                    std::span<const v1::CaptureRequest* const> requests,
                                    absl::Time now, absl::Duration lease) {
  const auto decision = [](const auto* request) { return request->decision().SerializeAsString(); };
  return Changed(sql.Query(R"(
      UPDATE jobs SET lease_until = $4, alive_at = $5, decision = told, captured = true
      FROM unnest($1::uuid[], $2::int[], $3::bytea[]) AS asked (job, number, told)
      WHERE id = job AND attempt = number AND num_nulls(lease_until) = 0 AND NOT refunded
      RETURNING id, number AS attempt, payer, payment_id)",
                           {Column(requests, kJobId), Column(requests, kNumber),
                            BytesArray{Column(requests, decision)}, now + lease, now}));
}

std::vector<ChangedAttempt> MarkStarted(Transaction& sql,
                                        std::span<const v1::MarkStartedRequest* const> requests) {
  return Changed(sql.Query(R"(
      UPDATE jobs SET started_by = number
      FROM unnest($1::uuid[], $2::int[]) AS asked (job, number)
      WHERE id = job AND number = attempt AND num_nulls(lease_until) = 0 AND NOT refunded
        AND coalesce(started_by, number) = number
      RETURNING id, attempt, payer, payment_id)",
                           {Column(requests, kJobId), Column(requests, kNumber)}));
}

std::vector<ChangedAttempt> Release(Transaction& sql,
                                    std::span<const v1::ReleaseRequest* const> requests,
                                    absl::Time now) {
  // One attempt may be named twice.
  return Changed(sql.Query(R"(
      UPDATE jobs SET lease_until = NULL, alive_at = $5, delivered = delivered OR arrived,
          started_by = CASE WHEN idle THEN nullif(started_by, number) ELSE started_by END
      FROM (SELECT job, number, bool_or(arrived) AS arrived, bool_and(idle) AS idle
            FROM unnest($1::uuid[], $2::int[], $3::bool[], $4::bool[])
                 AS asked (job, number, arrived, idle)
            GROUP BY job, number) AS asked
      WHERE id = job AND attempt = number
      RETURNING id, attempt, payer, payment_id)",
                           {Column(requests, kJobId), Column(requests, kNumber),
                            Column(requests, &v1::ReleaseRequest::delivered),
                            Column(requests, &v1::ReleaseRequest::never_started), now}));
}

std::vector<ChangedAttempt> ReleaseExpired(Transaction& sql, absl::Time now) {
  return Changed(sql.Query(R"(
      UPDATE jobs SET lease_until = NULL
      WHERE id IN (SELECT id FROM jobs WHERE lease_until <= $1 LIMIT 500 FOR UPDATE SKIP LOCKED)
      RETURNING id, attempt, payer, payment_id)",
                           {now}));
}

void MarkResultsStored(Transaction& sql, const std::vector<std::string>& job_ids) {
  sql.Execute("UPDATE jobs SET result_stored = true WHERE id = ANY($1::uuid[])", {job_ids});
}

void MarkRefunded(Transaction& sql, const std::string& job_id, bool result_lost) {
  sql.Execute("UPDATE jobs SET refunded = true, result_lost = $2 WHERE id = $1",
              {job_id, result_lost});
}

void Delete(Transaction& sql, const std::string& job_id) {
  sql.Execute(R"(
      WITH keys AS (DELETE FROM idempotency_keys WHERE job_id = $1),
           handed AS (DELETE FROM handles WHERE job_id = $1),
           ordered AS (DELETE FROM credits WHERE job_id = $1)
      DELETE FROM jobs WHERE id = $1)",
              {job_id});
}

}  // namespace job_store
}  // namespace tollbox::payment
