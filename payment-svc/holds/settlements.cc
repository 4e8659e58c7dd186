#include "payment-svc/holds/settlements.h"

#include <absl/status/status_macros.h>

#include "common/async/cork.h"
#include "common/postgres/column.h"
#include "common/telemetry/log.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/records/payment_store.h"

namespace tollbox::payment {

namespace {

using postgres::Transaction;

// Enough for a watcher that comes a few batches late.
constexpr size_t kArrivalsKept = 512;

std::vector<std::string> IdsOf(std::span<const Payment> payments) {
  return postgres::Column(payments, [](const Payment& payment) { return payment.claim.id; });
}

}  // namespace

Settlements::Settlements(postgres::Database& database, telemetry::Registry& metrics, Clock clock)
    : database_(database),
      clock_(std::move(clock)),
      settlements_total_(metrics, "tollbox_payment_settlements_total",
                         "Captured payments, by what became of them.", "result",
                         {"paid", "declined", "failed"}),
      revenue_dollars_total_(
          metrics.GetCounter("tollbox_payment_revenue_dollars_total", "Money that has arrived.")) {}

absl::StatusOr<std::vector<Payment>> Settlements::Due(std::string_view method,
                                                      const std::string& rail) {
  return database_.LookUp([&](Transaction& sql) {
    const std::vector<postgres::Row> rows = sql.Query(R"(
        SELECT * FROM payments WHERE method = $1 AND rail = $2 AND due_at <= $3
        ORDER BY state <> 'queued', due_at LIMIT $4)",
                                                      {method, rail, clock_(), kMostDue});
    return std::vector(std::from_range, rows | std::views::transform(Payment::FromRow));
  });
}

absl::StatusOr<bool> Settlements::MarkSent(
    std::span<const Payment> payments, absl::FunctionRef<int64_t(Transaction&)> store_transaction) {
  const std::vector<std::string> ids = IdsOf(payments);
  return database_.TransactByKey([&](Transaction& sql) {
    if (!payment_store::LockIfAllQueued(sql, ids)) return false;
    // Should it stick, its payments may expire or be submitted by someone else.
    payment_store::MarkSent(sql, ids, store_transaction(sql), clock_() + absl::Seconds(5));
    return true;
  });
}

absl::StatusOr<std::vector<int64_t>> Settlements::TransactionsInTransit(const std::string& rail) {
  return database_.LookUp([&](Transaction& sql) {
    const std::vector<postgres::Row> rows = sql.Query(R"(
        SELECT DISTINCT transaction_id FROM payments
        WHERE state = 'sent' AND transaction_id IS NOT NULL AND rail = $1)",
                                                      {rail});
    return postgres::Column(rows,
                            [](const postgres::Row& row) { return row.Integer("transaction_id"); });
  });
}

absl::StatusOr<std::vector<Payment>> Settlements::SentIn(int64_t transaction_id) {
  return database_.LookUp([&](Transaction& sql) {
    const std::vector<postgres::Row> rows = sql.Query(
        "SELECT * FROM payments WHERE transaction_id = $1 AND state = 'sent'", {transaction_id});
    return std::vector(std::from_range, rows | std::views::transform(Payment::FromRow));
  });
}

absl::Status Settlements::QueueAgain(std::span<const Payment> payments, int64_t transaction_id) {
  if (payments.empty()) return absl::OkStatus();
  return database_.TransactByKey([&](Transaction& sql) {
    payment_store::QueueAgain(sql, IdsOf(payments), transaction_id, clock_());
  });
}

absl::Status Settlements::Record(const Payment& payment, const Fate& fate) {
  if (const auto* arrived = std::get_if<Arrived>(&fate)) {
    return RecordArrivals({&payment, 1}, *arrived);
  }
  if (const auto* refused = std::get_if<Refused>(&fate)) {
    ABSL_ASSIGN_OR_RETURN(const bool changed, RecordRefusal(payment, *refused));
    if (changed) Watch(payment.claim.id).Set();
    Forget(payment.claim.id);
    return absl::OkStatus();
  }
  return database_.Transact(
      [&](Transaction& sql) { payment_store::Postpone(sql, payment, NextLook(payment)); });
}

absl::Status Settlements::RecordArrivals(std::span<const Payment> payments,
                                         const Arrived& arrived) {
  if (payments.empty()) return absl::OkStatus();
  const std::vector<std::string> ids = IdsOf(payments);
  ABSL_ASSIGN_OR_RETURN(const auto paid, database_.TransactByKey([&](Transaction& sql) {
    std::vector<const Payment*> changed;
    for (const postgres::Row& row : payment_store::MarkPaid(sql, ids, arrived, clock_())) {
      changed.push_back(&payments[row.Integer("index")]);
      if (!row.IsNull("credited")) GrantCredit(sql, *changed.back(), clock_());
    }
    return changed;
  }));
  const Cork cork;
  for (const Payment* payment : paid) {
    settlements_total_[Result::kPaid].Increment();
    revenue_dollars_total_.Increment(static_cast<double>(payment->claim.terms.amount()) / 1e6);
    log::Info("paid", {{"job_id", payment->job_id}, {"reference", arrived.reference}});
  }
  Announce(paid, arrived.reference);
  return absl::OkStatus();
}

void Settlements::Announce(const std::vector<const Payment*>& paid, const std::string& reference) {
  std::vector<Latch> watchers;
  {
    const absl::MutexLock lock(mutex_);
    for (const Payment* payment : paid) {
      const std::string& id = payment->claim.id;
      just_paid_[id] = reference;
      just_paid_order_.push_back(id);
      if (auto watcher = watched_.extract(id)) watchers.push_back(std::move(watcher.mapped()));
    }
    for (; just_paid_order_.size() > kArrivalsKept; just_paid_order_.pop_front()) {
      just_paid_.erase(just_paid_order_.front());
    }
  }
  for (const Latch& watcher : watchers) watcher.Set();
}

absl::StatusOr<bool> Settlements::RecordRefusal(const Payment& payment, const Refused& refused) {
  ABSL_ASSIGN_OR_RETURN(const bool changed, database_.Transact([&](Transaction& sql) {
    return payment_store::MarkRefused(sql, payment, refused, clock_(), NextLook(payment));
  }));
  if (!changed) return false;
  settlements_total_[refused.final ? Result::kFailed : Result::kDeclined].Increment();
  log::Warning(refused.final ? "payment failed" : "payment declined",
               {{"job_id", payment.job_id}, {"reason", refused.reason}});
  return true;
}

absl::Time Settlements::NextLook(const Payment& payment) const {
  const absl::Time now = clock_();
  return now + std::clamp((now - payment.captured_at) / 4, absl::Milliseconds(250), absl::Hours(1));
}

absl::Status Settlements::AbandonOtherInstances(const std::string& rail) {
  return database_.Transact(
      [&](Transaction& sql) { payment_store::AbandonOtherInstances(sql, rail); });
}

absl::StatusOr<Payment> Settlements::Get(const std::string& payment_id) {
  return database_.LookUp([&](Transaction& sql) { return Payment::Find(sql, payment_id).value(); });
}

Latch Settlements::Watch(const std::string& payment_id) {
  const absl::MutexLock lock(mutex_);
  if (!just_paid_.contains(payment_id)) return watched_[payment_id];
  const Latch already;
  already.Set();
  return already;
}

std::optional<Payment> Settlements::JustPaid(const Payment& payment) {
  const absl::MutexLock lock(mutex_);
  const auto found = just_paid_.find(payment.claim.id);
  if (found == just_paid_.end()) return std::nullopt;
  Payment paid = payment;
  paid.state = State::kPaid;
  paid.reference = found->second;
  paid.reason.clear();
  return paid;
}

void Settlements::Forget(const std::string& payment_id) {
  const absl::MutexLock lock(mutex_);
  watched_.erase(payment_id);
}

}  // namespace tollbox::payment
