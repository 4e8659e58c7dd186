#include "payment-svc/rails/core/settlement_loop.h"

#include "common/telemetry/log.h"
#include "payment-svc/records/payment_store.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kBusyPause = absl::Milliseconds(20);
constexpr absl::Duration kIdlePause = absl::Milliseconds(250);
// How long a payment is left to the replica that took it.
constexpr absl::Duration kTurn = absl::Seconds(10);

}  // namespace

SettlementLoop::SettlementLoop(Backend backend, std::string_view method, std::string rail,
                               Settle settle)
    : backend_(std::move(backend)),
      method_(method),
      rail_(std::move(rail)),
      settle_(std::move(settle)),
      loop_([this] { return Step(); }) {}

absl::Duration SettlementLoop::Step() {
  const auto due = backend_.database.Transact([&](postgres::Transaction& sql) {
    const absl::Time now = backend_.clock();
    return payment_store::TakeDue(sql, method_, rail_, kAtOnce - busy_, now, now + kTurn);
  });
  if (!due.ok()) {
    log::Warning("settling is held up", {{"method", method_}, {"cause", due.status()}});
    return absl::Seconds(1);
  }
  for (const Payment& payment : *due) {
    ++busy_;
    Spawn(workers_.Run([this, payment] { return Follow(payment); }),
          [this, job_id = payment.job_id](const absl::Status& status) {
            if (!status.ok()) {
              log::Warning("a payment is in doubt", {{"job_id", job_id}, {"cause", status}});
            }
            --busy_;
          });
  }
  return busy_ == kAtOnce ? kBusyPause : kIdlePause;
}

absl::Status SettlementLoop::Follow(const Payment& payment) {
  const absl::StatusOr<Fate> fate = settle_(payment);
  absl::Status status = fate.status();
  status.Update(backend_.settlements.Record(payment, fate.value_or(Undecided{})));
  return status;
}

}  // namespace tollbox::payment
