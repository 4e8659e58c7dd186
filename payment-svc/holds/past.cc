#include "payment-svc/holds/past.h"

#include <algorithm>

#include "common/postgres/column.h"

namespace tollbox::payment {
namespace {

using postgres::Column;

// Refused jobs stay undelivered, and a payer's heap of them must not slow everyone's holds. A twin
// is among the newest, since a later request that is the same takes it up and starts no job.
constexpr int kMostCandidates = 1000;

}  // namespace

std::vector<Past> Past::Of(postgres::Transaction& sql, std::span<const Order> orders,
                           absl::Time now) {
  if (std::ranges::all_of(orders, &Order::StandsAlone)) return std::vector<Past>(orders.size());
  std::vector<Past> pasts;
  for (const postgres::Row& row : sql.Query(
           R"(
      SELECT presented AND (SELECT true FROM payments WHERE id = claim) AS known,
             (SELECT job_id FROM idempotency_keys
              WHERE orders.key <> '' AND payer = orders.payer AND key = orders.key) AS keyed,
             twin.id AS twin, twin.lease_until > $8 AS at_work
      FROM unnest($1::text[], $2::text[], $3::text[], $4::bytea[], $5::timestamptz[], $6::bool[],
                  $7::bool[])
           WITH ORDINALITY AS orders (claim, payer, key, digest, arrived, collects, presented, place)
      LEFT JOIN LATERAL (
        SELECT jobs.id, lease_until
        FROM (SELECT * FROM jobs
              WHERE collects AND payer = orders.payer AND request_digest = digest AND NOT delivered
              ORDER BY alive_at DESC LIMIT $10) AS jobs,
             LATERAL (SELECT * FROM payments WHERE id = payment_id OFFSET 0) AS payment
        WHERE NOT refunded AND CASE
          -- Its caller hung up.
          WHEN lease_until > $8 AND caller_gone THEN true
          -- It is charged, and its gateway has been silent since this request came.
          WHEN lease_until > $8 THEN state IN ('queued', 'sent', 'paid') AND alive_at < arrived
          -- The payer may have added to the wallet since.
          WHEN state = 'declined' THEN expires_at > $8
          WHEN state = 'paid' THEN greatest(alive_at, paid_at) > $9
          ELSE state IN ('queued', 'sent') END
        ORDER BY lease_until NULLS FIRST, created_at LIMIT 1) AS twin ON true
      ORDER BY place)",
           {Column(orders, [](const Order& order) { return order.claim.id; }),
            Column(orders, [](const Order& order) { return order.claim.payer; }),
            Column(orders, &Order::idempotency_key),
            postgres::BytesArray{Column(orders, &Order::request_digest)},
            Column(orders, &Order::arrived),
            Column(orders,
                   [](const Order& order) { return !order.IsFree() && !order.HasOwnKey(); }),
            Column(orders, &Order::BringsPayment), now, now - kRetryWindow, kMostCandidates})) {
    pasts.push_back({row.Flag("known"), row.Text("keyed"), row.Text("twin"), row.Flag("at_work")});
  }
  return pasts;
}

}  // namespace tollbox::payment
