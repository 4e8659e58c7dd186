#include "payment-svc/books/pruner.h"

#include <absl/status/status_macros.h>

#include "common/telemetry/log.h"
#include "payment-svc/books/audit/audit.h"
#include "payment-svc/records/draw_store.h"
#include "payment-svc/records/job_store.h"
#include "payment-svc/records/lock.h"
#include "payment-svc/records/payment_store.h"

namespace tollbox::payment {
namespace {

using postgres::Row;
using postgres::Transaction;

constexpr absl::Duration kBetweenPages = absl::Milliseconds(50);
constexpr absl::Duration kBetweenRounds = absl::Hours(1);
constexpr absl::Duration kAfterFailure = absl::Minutes(1);

// `payment` is a row of `charges`, or stands for a free job and has no id.
void Forget(Transaction& sql, const Row& payment, absl::Time idle_since) {
  const std::string id = payment.Text("id"), job_id = payment.Text("job_id");
  // A deletion that a crash undoes is made again.
  sql.ExecuteScript("SET LOCAL synchronous_commit = off");
  // An order that has found the payment or a key, under these locks, counts on finding the job.
  std::vector<std::string> names = {id, payment.Text("payer")};
  for (const Row& key :
       sql.Query("SELECT payer FROM idempotency_keys WHERE job_id = $1", {job_id})) {
    names.push_back(key.Text("payer"));
  }
  Lock(sql, names);
  const std::optional<Row> job = sql.QueryOne(R"(
      SELECT payment_id FROM jobs WHERE id = $1 AND lease_until IS NULL AND alive_at < $2
      FOR UPDATE)",
                                              {job_id, idle_since});
  if (!job) return;
  const bool is_current = job->Text("payment_id") == id;
  // A job needs its current payment, so those two go last.
  if (is_current &&
      sql.QueryOne("SELECT FROM payments WHERE job_id = $1 AND id <> $2 LIMIT 1", {job_id, id})) {
    return;
  }
  const bool is_gone = id.empty() || payment_store::DeleteUnspent(sql, id, job_id) ||
                       draw_store::DeleteUnspent(sql, id);
  if (is_gone && is_current) job_store::Delete(sql, job_id);
}

}  // namespace

absl::Duration Pruner::Step() {
  const absl::Status pruned = PrunePage();
  if (pruned.ok()) return cursor_.empty() ? kBetweenRounds : kBetweenPages;
  log::Warning("cannot delete unpaid holds", {{"cause", pruned}});
  return kAfterFailure;
}

absl::Status Pruner::PrunePage() {
  const absl::Time idle_since = clock_() - kRetention;
  ABSL_ASSIGN_OR_RETURN(std::vector<Row> rows, database_.Transact([&](Transaction& sql) {
    return sql.Query(R"(
        SELECT *, (SELECT alive_at < $2 FROM jobs WHERE jobs.id = job_id) AS idle FROM (
          (SELECT id, job_id, payer, protocol, amount, details FROM charges
           WHERE state IN ('released', 'failed') AND job_id > $1 ORDER BY job_id LIMIT $3)
          UNION ALL
          (SELECT NULL, id, payer, free_protocol, 0, NULL FROM jobs
           WHERE id > $1 AND (free_protocol = 'none' OR (
             payment_id IS NULL AND NOT captured AND lease_until IS NULL AND started_by IS NULL))
           ORDER BY jobs.id LIMIT $3)) AS unearned
        ORDER BY job_id LIMIT $3)",
                     {cursor_.empty() ? std::string(32, '0') : cursor_, idle_since, kMostReceipts});
  }));
  std::string next = rows.size() == kMostReceipts ? rows.back().Text("job_id") : "";
  std::erase_if(rows, [](const Row& row) { return !row.Flag("idle"); });

  std::vector<std::string> priced;
  for (const Row& row : rows) {
    if (row.Integer("amount") > 0) priced.push_back(row.Text("job_id"));
  }
  ReceiptTerms receipts;
  if (!priced.empty()) {
    ABSL_ASSIGN_OR_RETURN(receipts, find_receipts_(priced));
  }
  for (const Row& row : rows) {
    const auto receipt = receipts.find(row.Text("job_id"));
    if (receipt != receipts.end() && audit::SameTerms(receipt->second, row)) continue;
    ABSL_RETURN_IF_ERROR(
        database_.Transact([&](Transaction& sql) { Forget(sql, row, idle_since); }));
  }
  cursor_ = std::move(next);
  return absl::OkStatus();
}

}  // namespace tollbox::payment
