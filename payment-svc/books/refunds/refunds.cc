#include "payment-svc/books/refunds/refunds.h"

#include <absl/numeric/int128.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "common/async/batcher.h"
#include "common/postgres/column.h"
#include "common/rpc/time.h"
#include "common/telemetry/log.h"
#include "payment-svc/accounts/account.h"
#include "payment-svc/holds/holds.h"
#include "payment-svc/records/job_store.h"
#include "payment-svc/records/lock.h"
#include "payment-svc/records/reasons.h"

namespace tollbox::payment {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

// The values of `refunds.reason`.
constexpr std::string_view kByOperator = "operator";
constexpr std::string_view kResultLost = "result_lost";
constexpr std::string_view kCannotRun = "cannot_run";
constexpr std::string_view kUnusedTime = "unused_time";

// How long a paid job that has not started waits for its caller to come back.
constexpr absl::Duration kOwedTime = absl::Hours(24);

absl::Status Cannot(const auto&... words) {
  return absl::FailedPreconditionError(absl::StrCat(words...));
}

// The job, its payment, and the wallet and rail that its money came from. The job is locked first,
// so that all this is read after any capture or refund that was under way.
std::optional<Row> LockJob(Transaction& sql, const std::string& job_id) {
  sql.Query("SELECT FROM jobs WHERE id = $1 FOR UPDATE", {job_id});
  return sql.QueryOne(R"(
      SELECT jobs.id, jobs.payment_id, attempt, lease_until, delivered, refunded, result_lost,
             state, method, coalesce(protocol, free_protocol) AS protocol, reference,
             charges.amount, charges.account_id,
             credits.account_id AS bought_for, coalesce(wallet, charges.payer) AS payer,
             coalesce(allowances.rail, charges.rail) AS rail,
             EXISTS (SELECT FROM refunds WHERE job_id = $1) AS has_refund
      FROM jobs LEFT JOIN charges ON charges.id = jobs.payment_id
      LEFT JOIN credits ON credits.job_id = jobs.id
      LEFT JOIN allowances ON allowances.id = charges.account_id
      WHERE jobs.id = $1)",
                      {job_id});
}

// Rounded up to what its rail can move.
int64_t ShareOf(const Row& job, absl::Duration unused, absl::Duration bought,
                const Refunds::Units& units) {
  const int64_t price = job.Integer("amount");
  const auto unit = units.find(job.Text("rail"));
  const int64_t step = unit == units.end() ? 1 : unit->second;
  const absl::int128 part =
      absl::int128(price) * absl::ToInt64Nanoseconds(std::min(unused, bought));
  const absl::int128 whole = absl::int128(step) * absl::ToInt64Nanoseconds(bought);
  return std::min(price, static_cast<int64_t>((part + whole - 1) / whole) * step);
}

// Takes back the credit that the job bought, if it bought any.
absl::Status TakeBackCredit(Transaction& sql, const Row& job) {
  const std::string account = job.Text("bought_for");
  if (account.empty()) return absl::OkStatus();
  // The lock under which its draws are admitted.
  Lock(sql, {"account:" + account});
  if (sql.QueryOne("SELECT FROM credits WHERE job_id = $1 AND frozen", {job.Text("id")})) {
    return Cannot("this job's payment was undone, so there is nothing to pay back");
  }
  if (CreditLeft(sql, account) < job.Integer("amount")) {
    return Cannot("some of the credit that this job bought is spent; refund those jobs first");
  }
  sql.Execute("UPDATE accounts SET credited = credited - $2 WHERE id = $1",
              {account, job.Integer("amount")});
  return absl::OkStatus();
}

// Lowers a debt that no redemption carries, which pays the refund with no gas. A debt that is wiped
// out will never be redeemed, so it is logged as settled now, as a draw on credit is.
bool Deduct(Transaction& sql, const std::string& payment_id, const std::string& wallet) {
  LockAllowances(sql, wallet);
  const std::optional<Row> debt = sql.QueryOne(R"(
      UPDATE debts SET amount = debts.amount - refunds.amount FROM refunds
      WHERE debts.payment_id = $1 AND refunds.payment_id = $1 AND reference = ''
        AND transaction_id IS NULL AND debts.paid_block IS NULL
      RETURNING debts.amount)",
                                               {payment_id});
  if (!debt) return false;
  const Row refund = *sql.QueryOne(R"(
      UPDATE refunds SET recipient = payer, reference = payer, rail = '', obstacle = ''
      FROM charges WHERE id = $1 AND payment_id = $1 RETURNING payer)",
                                   {payment_id});
  if (debt->Integer("amount") > 0) return true;
  sql.Execute("DELETE FROM debts WHERE payment_id = $1", {payment_id});
  draw_store::Settle(sql, {payment_id}, refund.Text("payer"));
  return true;
}

std::string NoKeyFor(const Row& job) {
  return absl::StrCat("this job was paid on ", job.Text("rail"), " (", job.Text("reference"),
                      "), where we have no key to send money with; pay it back there yourself");
}

std::vector<Refund> RefundsIn(const std::vector<Row>& rows) {
  return {std::from_range, rows | std::views::transform(Refund::FromRow)};
}

}  // namespace

absl::Status NothingCharged(std::string_view protocol) {
  return Cannot("nothing was charged here for this job: its protocol is ", protocol);
}

bool IsJobId(std::string_view text) {
  constexpr std::string_view kShape = "00000000-0000-0000-0000-000000000000";
  return std::ranges::equal(text, kShape, [](char c, char shape) {
    return shape == '-' ? c == '-' : std::string_view("0123456789abcdef").contains(c);
  });
}

Refunds::Refunds(postgres::Database& database, Units rails, telemetry::Registry& metrics,
                 Clock clock)
    : database_(database),
      rails_(std::move(rails)),
      clock_(std::move(clock)),
      refunded_dollars_total_(metrics.GetCounter("tollbox_payment_refunded_dollars_total",
                                                 "Money that was ordered to be paid back.")) {}

absl::StatusOr<std::optional<Refund>> Refunds::Find(const std::string& job_id) {
  return database_.Transact([&](Transaction& sql) { return Refund::Find(sql, job_id); });
}

absl::StatusOr<v1::RefundResponse> Refunds::Record(const v1::RefundRequest& request) {
  const absl::Duration unused = rpc::FromProto(request.unused());
  const absl::Duration bought = rpc::FromProto(request.bought());
  const bool is_lost = request.reason() == v1::REFUND_REASON_RESULT_LOST;
  const bool ends_job = is_lost || request.reason() == v1::REFUND_REASON_CANNOT_RUN;
  const bool is_share = request.reason() == v1::REFUND_REASON_UNUSED_TIME &&
                        unused >= absl::ZeroDuration() && bought > absl::ZeroDuration();
  if (!IsJobId(request.job_id()) || !(ends_job || is_share)) {
    return absl::InvalidArgumentError("a refund needs a job's id, a reason, and any share of time");
  }

  v1::RefundResponse response;
  ABSL_ASSIGN_OR_RETURN(const int64_t stored, database_.Transact([&](Transaction& sql) -> int64_t {
    const std::optional<Row> job = LockJob(sql, request.job_id());
    if (is_share)
      return job ? Store(sql, *job, kUnusedTime, ShareOf(*job, unused, bought, rails_)) : 0;
    if (job && job->Flag("refunded")) {
      *response.mutable_answer() = Refunded(request.job_id(), job->Flag("result_lost"));
      return 0;
    }
    // Another attempt may have found a result since this one looked. Credit is never undeliverable.
    if (!job || job->Integer("attempt") != request.attempt() || job->Flag("delivered") ||
        !job->IsNull("bought_for")) {
      *response.mutable_answer() = AttemptEnded();
      return 0;
    }
    *response.mutable_answer() = Refunded(request.job_id(), is_lost);
    return Store(sql, *job, is_lost ? kResultLost : kCannotRun, job->Integer("amount"));
  }));
  Count(stored);
  return response;
}

// An attempt with no lease can no longer deliver, so a result that the ledger lacks after we saw
// that can reach its caller only through a newer attempt.
absl::Status Refunds::Sweep(const FindReceipts& find_receipts) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Row> silent, database_.Transact([&](Transaction& sql) {
    return sql.Query(R"(
        (SELECT id, attempt, true AS started FROM jobs
         WHERE started_by IS NOT NULL AND NOT delivered AND NOT refunded AND NOT result_stored
           AND alive_at < $1 AND lease_until IS NULL
         ORDER BY alive_at LIMIT $3)
        UNION ALL
        (SELECT id, attempt, false FROM jobs
         WHERE captured AND payment_id IS NOT NULL AND started_by IS NULL
           AND NOT delivered AND NOT refunded AND NOT result_stored
           AND alive_at < $2 AND lease_until IS NULL
           AND (SELECT state = 'paid' FROM charges WHERE charges.id = payment_id)
           AND NOT EXISTS (SELECT FROM credits WHERE job_id = jobs.id)
         ORDER BY alive_at LIMIT $3)
        LIMIT $3)",
                     {clock_() - kRetryWindow, clock_() - kOwedTime, kMostReceipts});
  }));
  if (silent.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(
      const ReceiptTerms receipts,
      find_receipts(postgres::Column(silent, [](const Row& job) { return job.Text("id"); })));
  absl::Status status = database_.Transact([&](Transaction& sql) {
    job_store::MarkResultsStored(sql, {std::from_range, std::views::keys(receipts)});
  });
  for (const Row& job : silent) {
    if (receipts.contains(job.Text("id"))) continue;
    log::Warning("a job left no result, and nobody retries it", {{"job_id", job.Text("id")}});
    v1::RefundRequest request;
    request.set_job_id(job.Text("id"));
    request.set_reason(job.Flag("started") ? v1::REFUND_REASON_RESULT_LOST
                                           : v1::REFUND_REASON_CANNOT_RUN);
    request.set_attempt(static_cast<int>(job.Integer("attempt")));
    status.Update(Record(request).status());
  }
  return status;
}

absl::Status Refunds::CheckRefundable(const std::optional<Row>& job) const {
  if (!job) return absl::NotFoundError("the books have no job with that id, or have pruned it");
  if (job->Integer("amount") == 0) {
    return NothingCharged(job->Text("protocol"));
  }
  if (job->Text("state") != "paid") {
    return Cannot("this job has not been paid for: its payment is ", job->Text("state"));
  }
  if (job->Time("lease_until") > clock_()) return Cannot("this job is at work; ask when it ends");
  const bool needs_rail = job->Text("method") != kCreditMethod && !job->Text("reference").empty();
  if (needs_rail && !rails_.contains(job->Text("rail"))) {
    return Cannot(NoKeyFor(*job));
  }
  return absl::OkStatus();
}

absl::StatusOr<Refund> Refunds::Draft(const std::string& job_id) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Row> job,
                        database_.Transact([&](Transaction& sql) { return LockJob(sql, job_id); }));
  ABSL_RETURN_IF_ERROR(CheckRefundable(job));
  return Refund{.job_id = job_id,
                .amount = job->Integer("amount"),
                .recipient = job->Text("payer"),
                .rail = job->Text("rail"),
                .ordered = true,
                .paid_in = job->Text("reference")};
}

absl::StatusOr<bool> Refunds::RecordForOperator(const std::string& job_id) {
  const auto record = [&](Transaction& sql) -> absl::StatusOr<int64_t> {
    const std::optional<Row> job = LockJob(sql, job_id);
    if (job && job->Flag("has_refund")) return 0;
    ABSL_RETURN_IF_ERROR(CheckRefundable(job));
    ABSL_RETURN_IF_ERROR(TakeBackCredit(sql, *job));
    return Store(sql, *job, kByOperator, job->Integer("amount"));
  };
  ABSL_ASSIGN_OR_RETURN(const int64_t stored, Flatten(database_.Transact(record)));
  Count(stored);
  return stored > 0;
}

int64_t Refunds::Store(Transaction& sql, const Row& job, std::string_view reason,
                       int64_t amount) const {
  if (reason != kUnusedTime) job_store::MarkRefunded(sql, job.Text("id"), reason == kResultLost);
  // A payment that is on its way gets its refund now, which waits for it to arrive.
  const std::string payment_id = job.Text("payment_id");
  if (amount == 0 || job.Flag("has_refund") || !Payment::Find(sql, payment_id)->CaptureBegan()) {
    return 0;
  }
  const bool to_credit = job.Text("method") == kCreditMethod;
  const bool payable = to_credit || rails_.contains(job.Text("rail"));
  sql.Execute(R"(
      WITH given AS (UPDATE accounts SET spent = spent - $3 WHERE id = $11)
      INSERT INTO refunds (job_id, payment_id, amount, recipient, rail, reference, reason, ordered,
                           obstacle, created_at, due_at, credential, checked_block)
      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $10, '', 0))",
              {job.Text("id"), payment_id, amount, job.Text("payer"), job.Text("rail"),
               to_credit ? job.Text("payer") : "", reason, reason == kByOperator,
               payable ? "" : NoKeyFor(job), clock_(), job.Text("account_id")});
  if (job.Text("method") == kAllowanceMethod) Deduct(sql, payment_id, job.Text("payer"));
  return amount;
}

void Refunds::Count(int64_t amount) {
  refunded_dollars_total_.Increment(static_cast<double>(amount) / 1e6);
}

absl::StatusOr<bool> Refunds::Expedite(const std::string& job_id) {
  return database_.Transact([&](Transaction& sql) {
    return sql.Execute(R"(
        UPDATE refunds SET ordered = true, due_at = $2,
                           obstacle = CASE WHEN rail = ANY($3) THEN '' ELSE obstacle END
        WHERE job_id = $1)",
                       {job_id, clock_(), std::vector(std::from_range, std::views::keys(rails_))}) >
           0;
  });
}

absl::StatusOr<std::vector<Refund>> Refunds::Due(const std::string& rail) {
  return database_.Transact([&](Transaction& sql) {
    return RefundsIn(sql.Query(R"(
        SELECT refunds.*, charges.amount AS price, charges.reference AS paid_in
        FROM refunds JOIN charges ON id = payment_id
        WHERE proof_hash IS NULL AND refunds.reference = '' AND refunds.rail = $1
          AND refunds.due_at <= $2 AND state = 'paid'
        ORDER BY refunds.due_at LIMIT 16)",
                               {rail, clock_()}));
  });
}

absl::StatusOr<std::vector<Refund>> Refunds::Unlogged() {
  return database_.Transact([&](Transaction& sql) {
    return RefundsIn(sql.Query(R"(
        SELECT refunds.*, charges.amount AS price, charges.reference AS paid_in
        FROM refunds JOIN charges ON id = payment_id
        WHERE proof_hash IS NULL AND refunds.reference <> '' ORDER BY created_at LIMIT 64)"));
  });
}

absl::StatusOr<int64_t> Refunds::Outstanding(const std::string& rail) {
  return database_.Transact([&](Transaction& sql) {
    return sql
        .QueryOne(R"(
        SELECT sum(amount) AS total FROM refunds
        WHERE proof_hash IS NULL AND reference = '' AND credential <> '' AND rail = $1)",
                  {rail})
        ->Integer("total");
  });
}

absl::StatusOr<bool> Refunds::DeductFromDebt(const Refund& refund) {
  return database_.Transact(
      [&](Transaction& sql) { return Deduct(sql, refund.payment_id, refund.recipient); });
}

absl::StatusOr<Refund> Refunds::RecordCredential(const Refund& refund) {
  return database_.Transact([&](Transaction& sql) {
    sql.Execute(R"(
        UPDATE refunds SET credential = $2, checked_block = $3
        WHERE job_id = $1 AND credential = '')",
                {refund.job_id, Bytes{refund.credential}, refund.checked_block});
    return Refund::Find(sql, refund.job_id).value();
  });
}

absl::Status Refunds::Postpone(const Refund& refund, absl::Duration delay,
                               std::string_view obstacle) {
  // An operator who asked meanwhile is owed another try.
  return database_.Transact([&](Transaction& sql) {
    sql.Execute(R"(
        UPDATE refunds SET due_at = $2, obstacle = $3
        WHERE job_id = $1 AND reference = '' AND ordered = $4)",
                {refund.job_id, clock_() + delay, obstacle, refund.ordered});
  });
}

absl::Status Refunds::RecordArrival(const Refund& refund, const Arrived& arrived) {
  return database_.Transact([&](Transaction& sql) {
    sql.Execute(R"(
        UPDATE refunds SET reference = $2, paid_block = $3, obstacle = ''
        WHERE job_id = $1 AND reference = '')",
                {refund.job_id, arrived.reference, arrived.block});
  });
}

absl::Status Refunds::RecordEntry(const Refund& refund, const std::string& proof_hash) {
  return database_.Transact([&](Transaction& sql) {
    sql.Execute("UPDATE refunds SET proof_hash = $2 WHERE job_id = $1",
                {refund.job_id, Bytes{proof_hash}});
  });
}

}  // namespace tollbox::payment
