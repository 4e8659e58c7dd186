#include "payment-svc/records/payment_store.h"

#include "common/postgres/column.h"
#include "libs/json/json.h"
#include "payment-svc/records/reasons.h"

// States are parameters where a literal would let the plan read an index of all open payments.
namespace tollbox::payment::payment_store {

using postgres::BytesArray;
using postgres::Column;
using postgres::Transaction;

void Insert(Transaction& sql, std::span<const PlacedOrder> orders) {
  if (orders.empty()) return;
  const auto claims = orders | std::views::transform(&Order::claim);
  const auto details = [](const Claim& claim) {
    const auto& fields = claim.terms.details();
    return json::Canonical(json::Object(fields.begin(), fields.end()));
  };
  sql.Execute(
      R"(
      INSERT INTO payments (id, job_id, payer, idempotency_key, sender_proof, method, rail, protocol,
                            amount, details, credential, expires_at, state, checked_block, listing)
      SELECT * FROM unnest($1::text[], $2::uuid[], $3::text[], $4::text[], $5::bytea[], $6::text[],
                           $7::text[], $8::text[], $9::bigint[], $10::json[], $11::bytea[],
                           array_replace($12::timestamptz[], 'infinity', NULL), $13::text[],
                           $14::bigint[], $15::text[])
      ON CONFLICT (id) DO UPDATE
      SET (payer, idempotency_key, sender_proof, method, rail, protocol, amount, details, credential,
           expires_at, state, checked_block, listing) =
          (excluded.payer, excluded.idempotency_key, excluded.sender_proof, excluded.method,
           excluded.rail, excluded.protocol, excluded.amount, excluded.details, excluded.credential,
           excluded.expires_at, excluded.state, excluded.checked_block, excluded.listing))",
      {Column(claims, &Claim::id), Column(orders, &PlacedOrder::job_id),
       Column(claims, &Claim::payer), Column(orders, &Order::idempotency_key),
       BytesArray{Column(orders, &Order::sender_proof)}, Column(claims, &Claim::method),
       Column(claims, &Claim::rail),
       Column(claims, [](const Claim& claim) { return claim.terms.protocol(); }),
       Column(claims, [](const Claim& claim) { return claim.terms.amount(); }),
       Column(claims, details), BytesArray{Column(claims, &Claim::credential)},
       Column(claims, &Claim::expires),
       Column(orders, [](const PlacedOrder& order) { return NameOf(order.state); }),
       Column(orders, &PlacedOrder::checked_block), Column(claims, &Claim::listing)});
}

void Release(Transaction& sql, const std::vector<std::string>& ids) {
  if (ids.empty()) return;
  sql.Execute("UPDATE payments SET state = 'released' WHERE id = ANY($1) AND state = $2",
              {ids, NameOf(State::kHeld)});
}

std::vector<Payment> Queue(Transaction& sql, const std::vector<std::string>& ids, absl::Time now) {
  if (ids.empty()) return {};
  const std::vector<postgres::Row> rows = sql.Query(R"(
      UPDATE payments SET state = 'queued', due_at = $2, captured_at = $2
      WHERE id = ANY($1) AND state = ANY($3) RETURNING *)",
                                                    {ids, now, "{held,declined}"});
  return {std::from_range, rows | std::views::transform(Payment::FromRow)};
}

bool LockIfAllQueued(Transaction& sql, const std::vector<std::string>& ids) {
  const std::vector<postgres::Row> queued = sql.Query(
      "SELECT FROM payments WHERE id = ANY($1) AND state = $2 ORDER BY id FOR NO KEY UPDATE",
      {ids, NameOf(State::kQueued)});
  return queued.size() == ids.size();
}

void MarkSent(Transaction& sql, const std::vector<std::string>& ids, int64_t transaction_id,
              absl::Time next_look) {
  sql.Execute(
      "UPDATE payments SET state = 'sent', transaction_id = $2, due_at = $3 WHERE id = ANY($1)",
      {ids, transaction_id, next_look});
}

void QueueAgain(Transaction& sql, const std::vector<std::string>& ids, int64_t transaction_id,
                absl::Time now) {
  sql.Execute(R"(
      UPDATE payments SET state = 'queued', due_at = $3
      WHERE id = ANY($1) AND transaction_id = $2 AND state = 'sent')",
              {ids, transaction_id, now});
}

std::vector<Payment> TakeDue(Transaction& sql, const std::string& method, const std::string& rail,
                             int count, absl::Time now, absl::Time turn_ends) {
  const std::vector<postgres::Row> rows = sql.Query(R"(
      WITH due AS (
        SELECT id, state = 'queued' AS first_try FROM payments
        WHERE method = $1 AND rail = $2 AND due_at <= $3
        ORDER BY state <> 'queued', due_at LIMIT $5 FOR UPDATE SKIP LOCKED)
      UPDATE payments
      SET state = CASE WHEN state = 'queued' THEN 'sent' ELSE state END, due_at = $4
      FROM due WHERE payments.id = due.id RETURNING payments.*, first_try)",
                                                    {method, rail, now, turn_ends, count});
  std::vector<Payment> taken;
  for (const postgres::Row& row : rows) {
    taken.emplace_back(Payment::FromRow(row)).first_try = row.Flag("first_try");
  }
  return taken;
}

void RenewTurns(Transaction& sql, const std::vector<std::string>& ids, absl::Time turn_ends) {
  sql.Execute("UPDATE payments SET due_at = $2 WHERE id = ANY($1) AND state = $3",
              {ids, turn_ends, NameOf(State::kSent)});
}

void MarkPending(Transaction& sql, const std::string& id, absl::Time until) {
  sql.Execute("UPDATE payments SET pending_until = $2 WHERE id = $1", {id, until});
}

void Postpone(Transaction& sql, const Payment& payment, absl::Time next_look) {
  sql.Execute("UPDATE payments SET due_at = $3 WHERE id = $1 AND state = $2",
              {payment.claim.id, NameOf(payment.state), next_look});
}

std::vector<postgres::Row> MarkPaid(Transaction& sql, const std::vector<std::string>& ids,
                                    const Arrived& arrived, absl::Time now) {
  return sql.Query(R"(
      WITH unpaid AS (
        SELECT id FROM payments WHERE id = ANY($1) AND state = ANY($5)
        ORDER BY id FOR NO KEY UPDATE),
      paid AS (
        UPDATE payments SET state = 'paid', reference = $2, paid_block = $3, paid_at = $4,
                            due_at = NULL, reason = '', payer_fault_at = NULL, listing = ''
        WHERE id = ANY(ARRAY(SELECT id FROM unpaid)) RETURNING id, job_id),
      posted AS (INSERT INTO outbox SELECT id FROM paid)
      SELECT array_position($1, id) - 1 AS index,
             (SELECT account_id FROM credits WHERE job_id = paid.job_id) AS credited
      FROM paid ORDER BY credited)",
                   {ids, arrived.reference, arrived.block, now, "{queued,sent,declined}"});
}

bool MarkRefused(Transaction& sql, const Payment& payment, const Refused& refused, absl::Time now,
                 absl::Time next_look) {
  return sql.Execute(R"(
      UPDATE payments
      SET state = CASE WHEN $3 THEN 'failed' ELSE 'declined' END, reason = $4,
          due_at = CASE WHEN NOT $3 THEN $5::timestamptz END,
          payer_fault_at = coalesce(payer_fault_at, $6)
      WHERE id = $1 AND state IN ('queued', 'sent', 'declined') AND ($3 OR state = $2))",
                     {payment.claim.id, NameOf(payment.state), refused.final, refused.reason,
                      next_look, refused.payers_fault ? std::optional(now) : std::nullopt}) > 0;
}

void AbandonOtherInstances(Transaction& sql, const std::string& rail) {
  sql.Execute(R"(
      UPDATE payments SET state = 'failed', reason = $2, due_at = NULL
      WHERE state IN ('queued', 'sent', 'declined') AND rail <> $1
        AND starts_with(rail, split_part($1, '/', 1) || '/'))",
              {rail, reason::kExpired});
}

bool DeleteUnspent(Transaction& sql, const std::string& id, const std::string& job_id) {
  // A refund that waited for a payment which then failed goes with it.
  return sql.Execute(R"(
      WITH void AS (DELETE FROM refunds USING payments
                    WHERE id = $1 AND payment_id = $1 AND state = 'failed'
                      AND refunds.credential = '' AND refunds.reference = '')
      DELETE FROM payments WHERE id = $1 AND job_id = $2 AND state IN ('released', 'failed'))",
                     {id, job_id}) > 0;
}

}  // namespace tollbox::payment::payment_store
