#include "payment-svc/books/credit_watcher.h"

#include <absl/status/status_macros.h>

#include "common/telemetry/log.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment {

using postgres::Row;
using postgres::Transaction;

CreditWatcher::CreditWatcher(postgres::Database& database, const Rails& rails,
                             const rpc::Peer& ledger, Clock clock)
    : database_(database), rails_(rails), ledger_(ledger), clock_(std::move(clock)), loop_([this] {
        return Step();
      }) {}

absl::Duration CreditWatcher::Step() {
  const absl::StatusOr<std::optional<Row>> due = TakeDue();
  if (due.ok() && !*due) return absl::Milliseconds(500);
  const absl::Status status = due.ok() ? Recheck(**due) : due.status();
  if (status.ok()) return absl::ZeroDuration();
  log::Warning("cannot check a purchase of credit", {{"cause", status}});
  return absl::Seconds(1);
}

// A payment is less likely to be undone as it ages, so the looks grow rarer.
absl::StatusOr<std::optional<Row>> CreditWatcher::TakeDue() {
  return database_.Transact([&](Transaction& sql) {
    return sql.QueryOne(R"(
        UPDATE credits SET recheck_at = $1::timestamptz +
          least(greatest(($1 - paid_at) / 4, interval '1 second'), interval '1 hour')
        FROM payments WHERE payments.id = payment_id AND credits.job_id = (
          SELECT job_id FROM credits WHERE recheck_at <= $1 AND payment_id IS NOT NULL
          ORDER BY recheck_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
        RETURNING payments.*, credits.account_id AS credited, frozen, unlogged_event)",
                        {clock_()});
  });
}

absl::Status CreditWatcher::Recheck(const Row& purchase) {
  if (!purchase.IsNull("unlogged_event")) return AppendEvent(purchase);
  const Payment payment = Payment::FromRow(purchase);
  const bool frozen = purchase.Flag("frozen");
  DirectRail* rail = rails_.Named(payment.claim.rail);
  bool watching = frozen;
  if (rail != nullptr) {
    using enum DirectRail::Finality;
    ABSL_ASSIGN_OR_RETURN(const auto finality,
                          rail->Recheck(payment, purchase.Integer("paid_block")));
    if (finality == (frozen ? kStands : kUndone)) return SetFrozen(payment, !frozen);
    watching =
        finality != kStands || clock_() - purchase.Time("paid_at") < rail->traits().reversible_for;
  }
  if (watching) return absl::OkStatus();
  return database_.Transact([&](Transaction& sql) {
    sql.Execute(R"(
        UPDATE credits SET recheck_at = NULL
        WHERE job_id = $1 AND NOT frozen AND unlogged_event IS NULL)",
                {payment.job_id});
  });
}

absl::Status CreditWatcher::SetFrozen(const Payment& payment, bool frozen) {
  const int64_t amount = payment.claim.terms.amount();
  ABSL_ASSIGN_OR_RETURN(const std::optional<Row> account, database_.Transact([&](Transaction& sql) {
    return sql.QueryOne(R"(
        WITH changed AS (
          UPDATE credits SET frozen = $2, unlogged_event = gen_random_uuid(), recheck_at = $4
          WHERE job_id = $1 AND frozen <> $2 AND unlogged_event IS NULL RETURNING account_id)
        UPDATE accounts SET frozen = frozen + $3 FROM changed WHERE id = account_id RETURNING id)",
                        {payment.job_id, frozen, frozen ? amount : -amount, clock_()});
  }));
  if (!account) return absl::OkStatus();
  log::Warning(
      frozen ? "credit is frozen, since its payment was undone"
             : "frozen credit is paid for after all",
      {{"account_id", account->Text("id")}, {"job_id", payment.job_id}, {"amount", amount}});
  return absl::OkStatus();
}

absl::Status CreditWatcher::AppendEvent(const Row& purchase) {
  ledger::v1::AppendEventRequest event;
  event.set_event_id(purchase.Text("unlogged_event"));
  event.set_job_id(purchase.Text("job_id"));
  event.mutable_admin()->set_action(purchase.Flag("frozen") ? "FreezeCredit" : "UnfreezeCredit");
  event.mutable_admin()->set_target(purchase.Text("credited"));
  ABSL_RETURN_IF_ERROR(
      SyncWait(ledger_.Call<ledger::v1::AppendEventResponse>(event, absl::Seconds(5))).status());
  return database_.Transact([&](Transaction& sql) {
    sql.Execute(
        "UPDATE credits SET unlogged_event = NULL WHERE job_id = $1 AND unlogged_event = $2",
        {event.job_id(), event.event_id()});
  });
}

}  // namespace tollbox::payment
