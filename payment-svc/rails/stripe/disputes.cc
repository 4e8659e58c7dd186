#include "payment-svc/rails/stripe/disputes.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/postgres/column.h"
#include "common/telemetry/log.h"

namespace tollbox::payment {
namespace {

// Far longer than a bank takes to decide one.
constexpr absl::Duration kLongestDispute = absl::Hours(365 * 24);

}  // namespace

DisputeWatcher::DisputeWatcher(const StripeApi& api, absl::Duration interval, Backend backend)
    : api_(api),
      interval_(interval),
      backend_(std::move(backend)),
      loop_([this] { return Step(); }) {}

absl::Duration DisputeWatcher::Step() {
  const absl::Status status = CopyAll();
  if (status.ok()) {
    if (refused_.exchange(false)) backend_.breakers.Reset(kStripeRail);
    return interval_;
  }
  log::Warning("cannot look for disputes", {{"cause", status}});
  if (absl::IsPermissionDenied(status)) {
    refused_ = true;
    backend_.breakers.Trip(kStripeRail, status.message());
  }
  return std::min(interval_, absl::Minutes(1));
}

absl::Status DisputeWatcher::CopyAll() {
  const absl::Time since = backend_.clock() - kLongestDispute;
  StripeApi::Listed part;
  do {
    ABSL_ASSIGN_OR_RETURN(part, api_.ListDisputes(since, part.next));
    ABSL_RETURN_IF_ERROR(Copy(part.items));
  } while (!part.next.empty());
  // All that are out of step, and not only the news, since the credit's watcher may have been busy.
  return backend_.database.Transact([&](postgres::Transaction& sql) {
    sql.Execute(R"(
        UPDATE credits SET recheck_at = $1
        WHERE payment_id IN (SELECT payment_id FROM disputes)
          AND frozen <> (payment_id IN (SELECT payment_id FROM undone_by_dispute)))",
                {backend_.clock()});
  });
}

absl::Status DisputeWatcher::Copy(const json::Array& disputes) {
  if (disputes.empty()) return absl::OkStatus();
  const auto each = [&](const char* field) {
    return postgres::Column(
        disputes, [&](const json::Value& dispute) { return std::string(dispute[field].Text()); });
  };
  // An inquiry, whose states start with "warning", counts too: it is how a chargeback begins.
  ABSL_ASSIGN_OR_RETURN(
      const auto changed, backend_.database.Transact([&](postgres::Transaction& sql) {
        return sql.Query(
            R"(
        INSERT INTO disputes (id, payment_id, needs_answer, won, noticed_at)
        SELECT listed.id, payments.id, status LIKE '%needs_response',
               status IN ('won', 'warning_closed'), $5::timestamptz
        FROM unnest($1::text[], $2::text[], $3::text[]) AS listed (id, intent, status)
        JOIN payments ON reference = intent AND paid_block IS NOT NULL AND rail = $4
        ON CONFLICT (id) DO UPDATE SET needs_answer = excluded.needs_answer, won = excluded.won
        WHERE (disputes.needs_answer, disputes.won) <> (excluded.needs_answer, excluded.won)
        RETURNING id, won,
                  (SELECT job_id FROM payments WHERE payments.id = disputes.payment_id) AS job_id)",
            {each("id"), each("payment_intent"), each("status"), kStripeRail, backend_.clock()});
      }));
  for (const postgres::Row& row : changed) {
    log::Warning(row.Flag("won") ? "a dispute has ended in our favor" : "a payment is disputed",
                 {{"job_id", row.Text("job_id")}, {"dispute", row.Text("id")}});
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> DisputeWatcher::IsUndone(const Payment& paid) const {
  return backend_.database.Transact([&](postgres::Transaction& sql) {
    return !sql.Query("SELECT FROM undone_by_dispute WHERE payment_id = $1", {paid.claim.id})
                .empty();
  });
}

absl::Status DisputeWatcher::Audit(audit::Page& page) const {
  ABSL_ASSIGN_OR_RETURN(const auto rows,
                        backend_.database.Transact([&](postgres::Transaction& sql) {
                          return sql.Query(R"(
        SELECT id, job_id, payer, amount, reference FROM payments
        WHERE id IN (SELECT payment_id FROM disputes WHERE NOT won) AND id > $1 AND rail = $3
          AND NOT EXISTS (SELECT FROM credits WHERE payment_id = payments.id AND frozen)
        ORDER BY id LIMIT $2)",
                                           {page.cursor, audit::kPageSize, kStripeRail});
                        }));
  page.ContinueAfter(rows, "id");
  for (const postgres::Row& row : rows) {
    page.OwedToUs({"job " + row.Text("job_id"), row.Text("payer"), row.Integer("amount")},
                  absl::StrCat("its payment, ", row.Text("reference"), ", is disputed"));
  }
  return absl::OkStatus();
}

}  // namespace tollbox::payment
