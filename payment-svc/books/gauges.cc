#include "payment-svc/books/gauges.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(10);

// All but the sum of credit read only the open rows, through partial indexes. Debts are written
// off after a restore, as docs/backup.md describes.
constexpr std::string_view kBooks = R"(
    SELECT coalesce(sum(amount) FILTER (WHERE state = 'held'), 0) +
           (SELECT coalesce(sum(amount), 0) FROM jobs JOIN draws ON draws.id = payment_id
            WHERE lease_until IS NOT NULL AND state = 'held') AS held,
           sum(amount) FILTER (WHERE state IN ('queued', 'sent')) AS settling,
           sum(amount) FILTER (WHERE state = 'declined') AS declined,
           min(captured_at) FILTER (WHERE state IN ('queued', 'sent')) AS oldest,
           (SELECT sum(amount) FROM debts
            WHERE paid_block IS NULL AND allowance_id <> 'written off') AS on_allowance,
           (SELECT sum(greatest(credited - frozen - spent, 0)) FROM accounts WHERE kind = 'credit') AS credit,
           (SELECT sum(amount) FROM refunds WHERE proof_hash IS NULL) AS refund,
           (SELECT count(*) FROM disputes
            WHERE needs_answer OR NOT won AND noticed_at > now() - interval '1 day') AS disputes,
           (SELECT count(*) FROM outbox) AS unlogged
    FROM payments WHERE state IN ('held', 'queued', 'sent', 'declined'))";

}  // namespace

absl::Duration SampleBooks(postgres::Database& database, telemetry::Registry& metrics,
                           const Clock& clock) {
  const absl::StatusOr<postgres::Row> row =
      database.Transact([](postgres::Transaction& sql) { return sql.Query(kBooks).front(); });
  if (!row.ok()) return kInterval;
  const auto dollars = [&](const char* sum) {
    return static_cast<double>(row->Integer(sum)) / 1e6;
  };

  for (const char* state : {"held", "settling", "declined", "on_allowance"}) {
    metrics
        .GetGauge("tollbox_payment_unsettled_dollars",
                  "Money that is promised and has not arrived.", {{"state", state}})
        .Set(dollars(state));
  }
  for (const char* kind : {"credit", "refund"}) {
    metrics
        .GetGauge("tollbox_payment_owed_dollars", "Money that we hold for others.",
                  {{"kind", kind}})
        .Set(dollars(kind));
  }
  metrics
      .GetGauge("tollbox_payment_oldest_settling_seconds",
                "How long the oldest captured payment has waited for its rail.")
      .Set(row->IsNull("oldest") ? 0 : absl::ToDoubleSeconds(clock() - row->Time("oldest")));
  metrics
      .GetGauge("tollbox_payment_unlogged_settlements",
                "Settlements that the ledger has yet to record.")
      .Set(static_cast<double>(row->Integer("unlogged")));
  metrics
      .GetGauge("tollbox_payment_disputes",
                "Disputes that wait for an answer, or that are not won and came in the last day.")
      .Set(static_cast<double>(row->Integer("disputes")));
  return kInterval;
}

}  // namespace tollbox::payment
