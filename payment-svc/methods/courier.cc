#include "payment-svc/methods/courier.h"

#include "common/telemetry/log.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kBusyPause = absl::Milliseconds(20);
constexpr absl::Duration kIdlePause = absl::Milliseconds(250);
// How long a payment is left to the replica that took it.
constexpr absl::Duration kTurn = absl::Seconds(10);

}  // namespace

Courier::Courier(Backend backend, std::string_view method, std::string rail, Carry carry)
    : backend_(std::move(backend)),
      method_(method),
      rail_(std::move(rail)),
      carry_(std::move(carry)),
      loop_([this] { return Step(); }) {}

absl::Duration Courier::Step() {
  const absl::StatusOr<std::vector<postgres::Row>> rows = Take(kAtOnce - busy_);
  if (!rows.ok()) {
    log::Warning("settling is held up", {{"method", method_}, {"cause", rows.status()}});
    return absl::Seconds(1);
  }
  for (const postgres::Row& row : *rows) {
    ++busy_;
    Spawn(workers_.Run([this, payment = Payment::FromRow(row)] { return Follow(payment); }),
          [this, job_id = row.Text("job_id")](const absl::Status& status) {
            if (!status.ok()) {
              log::Warning("a payment is in doubt", {{"job_id", job_id}, {"cause", status}});
            }
            --busy_;
          });
  }
  return busy_ == kAtOnce ? kBusyPause : kIdlePause;
}

absl::StatusOr<std::vector<postgres::Row>> Courier::Take(int count) {
  return backend_.database.Transact([&](postgres::Transaction& sql) {
    const absl::Time now = backend_.clock();
    return sql.Query(R"(
        WITH due AS (
          SELECT id FROM payments WHERE method = $1 AND rail = $2 AND due_at <= $3
          ORDER BY state <> 'queued', due_at LIMIT $5 FOR UPDATE SKIP LOCKED)
        UPDATE payments
        SET state = CASE WHEN state = 'queued' THEN 'sent' ELSE state END, due_at = $4
        FROM due WHERE payments.id = due.id RETURNING payments.*)",
                     {method_, rail_, now, now + kTurn, count});
  });
}

absl::Status Courier::Follow(const Payment& payment) {
  const absl::StatusOr<Fate> fate = carry_(payment);
  absl::Status status = fate.status();
  status.Update(backend_.settlements.Record(payment, fate.value_or(Undecided{})));
  return status;
}

}  // namespace tollbox::payment
