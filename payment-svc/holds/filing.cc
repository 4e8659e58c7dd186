#include "payment-svc/holds/filing.h"

#include "common/postgres/column.h"
#include "libs/json/json.h"
#include "payment-svc/accounts/account.h"

namespace tollbox::payment {
namespace {

using postgres::BytesArray;
using postgres::Column;

// A column of the filed orders, or of their claims.
template <typename Field>
auto OfOrders(const auto& filed, Field field) {
  return Column(filed, [&](const auto& one) { return std::invoke(field, *one.order); });
}

template <typename Field>
auto OfClaims(const auto& filed, Field field) {
  return Column(filed, [&](const auto& one) { return std::invoke(field, one.order->claim); });
}

std::string DetailsOf(const Claim& claim) {
  const auto& details = claim.terms.details();
  return json::Canonical(json::Object(details.begin(), details.end()));
}

}  // namespace

void Filing::AddJob(const Order& order, const std::string& job_id) {
  jobs_.push_back({&order, job_id});
}

void Filing::AddClaim(const Order& order, const std::string& job_id, State state,
                      int64_t checked_block) {
  claims_.push_back({&order, job_id, state, checked_block});
  if (!order.idempotency_key.empty()) keys_.push_back({&order, job_id});
}

void Filing::Write(postgres::Transaction& sql, absl::Time now, absl::Duration lease) const {
  if (!jobs_.empty()) WriteJobs(sql, now, lease);
  if (!claims_.empty()) WriteClaims(sql);
  if (!keys_.empty()) WriteKeys(sql);
  for (const Filed& job : jobs_) {
    if (job.order->credit_for) OrderCredit(sql, job.job_id, *job.order->credit_for);
  }
}

void Filing::WriteJobs(postgres::Transaction& sql, absl::Time now, absl::Duration lease) const {
  sql.Execute(
      R"(
      INSERT INTO jobs (id, payer, operation, request_digest, payment_id, attempt, lease_until,
                        alive_at, created_at)
      SELECT *, 1, $6::timestamptz, $7::timestamptz, $7
      FROM unnest($1::uuid[], $2::text[], $3::text[], $4::bytea[], $5::text[]))",
      {Column(jobs_, &Filed::job_id), OfClaims(jobs_, &Claim::payer),
       OfOrders(jobs_, &Order::operation), BytesArray{OfOrders(jobs_, &Order::request_digest)},
       OfClaims(jobs_, &Claim::id), now + lease, now});
}

void Filing::WriteClaims(postgres::Transaction& sql) const {
  sql.Execute(
      R"(
      INSERT INTO payments (id, job_id, payer, idempotency_key, method, rail, protocol, amount,
                            details, credential, expires_at, state, checked_block, account_id,
                            sender_proof)
      SELECT id, job_id, payer, key, method, rail, protocol, amount, details, credential,
             nullif(expires_at, 'infinity'), state, checked_block, nullif(account_id, ''), proof
      FROM unnest($1::text[], $2::uuid[], $3::text[], $4::text[], $5::text[], $6::text[],
                  $7::text[], $8::bigint[], $9::json[], $10::bytea[], $11::timestamptz[],
                  $12::text[], $13::bigint[], $14::text[], $15::bytea[])
           AS claims (id, job_id, payer, key, method, rail, protocol, amount, details, credential,
                      expires_at, state, checked_block, account_id, proof)
      ON CONFLICT (id) DO UPDATE
      SET (payer, idempotency_key, method, rail, protocol, amount, details, credential, expires_at,
           state, checked_block, sender_proof) =
          (excluded.payer, excluded.idempotency_key, excluded.method, excluded.rail,
           excluded.protocol, excluded.amount, excluded.details, excluded.credential,
           excluded.expires_at, excluded.state, excluded.checked_block, excluded.sender_proof))",
      {OfClaims(claims_, &Claim::id), Column(claims_, &Filed::job_id),
       OfClaims(claims_, &Claim::payer), OfOrders(claims_, &Order::idempotency_key),
       OfClaims(claims_, &Claim::method), OfClaims(claims_, &Claim::rail),
       OfClaims(claims_, [](const Claim& claim) { return claim.terms.protocol(); }),
       OfClaims(claims_, [](const Claim& claim) { return claim.terms.amount(); }),
       OfClaims(claims_, DetailsOf), BytesArray{OfClaims(claims_, &Claim::credential)},
       OfClaims(claims_, &Claim::expires),
       Column(claims_, [](const Filed& filed) { return NameOf(filed.state); }),
       Column(claims_, &Filed::checked_block), OfClaims(claims_, &Claim::account_id),
       BytesArray{OfOrders(claims_, &Order::sender_proof)}});
}

void Filing::WriteKeys(postgres::Transaction& sql) const {
  sql.Execute(R"(
      INSERT INTO idempotency_keys (payer, key, job_id)
      SELECT * FROM unnest($1::text[], $2::text[], $3::uuid[]) ON CONFLICT DO NOTHING)",
              {OfClaims(keys_, &Claim::payer), OfOrders(keys_, &Order::idempotency_key),
               Column(keys_, &Filed::job_id)});
}

}  // namespace tollbox::payment
