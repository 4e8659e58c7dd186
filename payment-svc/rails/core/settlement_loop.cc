#include "payment-svc/rails/core/settlement_loop.h"

#include "common/telemetry/log.h"
#include "payment-svc/records/payment_store.h"

namespace tollbox::payment {
namespace {

constexpr absl::Duration kBusyPause = absl::Milliseconds(20);
constexpr absl::Duration kIdlePause = absl::Milliseconds(250);
// How long a payment is left to the replica that took it, unless that renews its turn.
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
  if (const absl::Status renewed = RenewTurns(); !renewed.ok()) {
    log::Warning("another replica may settle a payment too", {{"cause", renewed}});
  }
  const auto due = backend_.database.Transact([&](postgres::Transaction& sql) {
    const absl::Time now = backend_.clock();
    return payment_store::TakeDue(sql, method_, rail_, kAtOnce - busy_, now, now + kTurn);
  });
  if (!due.ok()) {
    log::Warning("settling is held up", {{"method", method_}, {"cause", due.status()}});
    return absl::Seconds(1);
  }
  for (const Payment& payment : *due) {
    if (!Begin(payment)) continue;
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

absl::Status SettlementLoop::RenewTurns() {
  // Held throughout, so that no renewal lands after Follow has set a payment's next look.
  const absl::MutexLock lock(mutex_);
  const absl::Time now = backend_.clock();
  if (now - renewed_ < kTurn / 4) return absl::OkStatus();
  renewed_ = now;
  const std::vector<std::string> ids(std::from_range, handing_over_);
  if (ids.empty()) return absl::OkStatus();
  return backend_.database.Transact(
      [&](postgres::Transaction& sql) { payment_store::RenewTurns(sql, ids, now + kTurn); });
}

bool SettlementLoop::Begin(const Payment& payment) {
  const absl::MutexLock lock(mutex_);
  return payment.state != State::kSent || handing_over_.insert(payment.claim.id).second;
}

absl::Status SettlementLoop::Follow(const Payment& payment) {
  const absl::StatusOr<Fate> fate = settle_(payment);
  if (payment.state == State::kSent) {
    const absl::MutexLock lock(mutex_);
    handing_over_.erase(payment.claim.id);
  }
  if (absl::IsPermissionDenied(fate.status())) {
    backend_.breakers.Trip(method_, fate.status().message());
  } else if (fate.ok() && std::holds_alternative<Arrived>(*fate)) {
    backend_.breakers.Reset(method_);
  }
  absl::Status status = fate.status();
  status.Update(backend_.settlements.Record(payment, fate.value_or(Undecided{})));
  return status;
}

}  // namespace tollbox::payment
