#include "payment-svc/books/refunds.h"

#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "payment-svc/accounts/account.h"
#include "payment-svc/holds/lock.h"

namespace tollbox::payment {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

absl::Status Cannot(const auto&... words) {
  return absl::FailedPreconditionError(absl::StrCat(words...));
}

// The job, its payment, and the wallet and rail that its money came from.
std::optional<Row> ReadJob(Transaction& sql, const std::string& job_id) {
  return sql.QueryOne(R"(
      SELECT jobs.id, jobs.payment_id, lease_until, refunded, state, method, protocol, reference,
             payments.amount, payments.account_id, credits.account_id AS bought_for,
             coalesce(wallet, payments.payer) AS payer,
             coalesce(allowances.rail, payments.rail) AS rail
      FROM jobs JOIN payments ON payments.id = jobs.payment_id
      LEFT JOIN credits ON credits.job_id = jobs.id
      LEFT JOIN allowances ON allowances.id = payments.account_id
      WHERE jobs.id = $1)",
                      {job_id});
}

// Takes back the credit that the job bought, or gives back what it drew.
absl::Status AdjustAccount(Transaction& sql, const Row& job) {
  const int64_t amount = job.Integer("amount");
  if (const std::string account = job.Text("bought_for"); !account.empty()) {
    // The lock under which its draws are admitted.
    Lock(sql, {"account:" + account});
    if (CreditLeft(sql, account) < amount) {
      return Cannot("some of the credit that this job bought is spent; refund those jobs first");
    }
    sql.Execute("UPDATE accounts SET credited = credited - $2 WHERE id = $1", {account, amount});
  }
  sql.Execute("UPDATE accounts SET spent = spent - $2 WHERE id = $1",
              {job.Text("account_id"), amount});
  return absl::OkStatus();
}

}  // namespace

bool IsJobId(std::string_view text) {
  constexpr std::string_view kShape = "00000000-0000-0000-0000-000000000000";
  return std::ranges::equal(text, kShape, [](char c, char shape) {
    return shape == '-' ? c == '-' : std::string_view("0123456789abcdef").contains(c);
  });
}

Refund Refund::FromRow(const Row& row) {
  return {.job_id = row.Text("job_id"),
          .payment_id = row.Text("payment_id"),
          .amount = row.Integer("amount"),
          .recipient = row.Text("recipient"),
          .rail = row.Text("rail"),
          .credential = row.Bytes("credential"),
          .checked_block = row.Integer("checked_block"),
          .reference = row.Text("reference"),
          .proof_hash = row.Bytes("proof_hash")};
}

std::optional<Refund> Refund::Find(Transaction& sql, const std::string& job_id) {
  return sql.QueryOne("SELECT * FROM refunds WHERE job_id = $1", {job_id}).transform(FromRow);
}

std::string Refund::Sender() const {
  if (credential.size() < size_t{6} * 32) return "";
  return SignedAuthorization::Deserialize(credential).authorization.from.ToString();
}

absl::StatusOr<std::optional<Refund>> Refunds::Find(const std::string& job_id) {
  return database_.Transact([&](Transaction& sql) { return Refund::Find(sql, job_id); });
}

absl::StatusOr<Refund> Refunds::Draft(const std::string& job_id) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<Row> job,
                        database_.Transact([&](Transaction& sql) { return ReadJob(sql, job_id); }));
  return DraftFrom(job);
}

absl::StatusOr<Refund> Refunds::DraftFrom(const std::optional<Row>& job) const {
  if (!job) return absl::NotFoundError("there is no job with that id");
  Refund refund{.job_id = job->Text("id"),
                .payment_id = job->Text("payment_id"),
                .amount = job->Integer("amount"),
                .recipient = job->Text("payer"),
                .rail = job->Text("rail")};
  if (refund.amount == 0) {
    return Cannot("nothing was charged here for this job: its protocol is ", job->Text("protocol"));
  }
  if (job->Text("state") != "paid") {
    return Cannot("this job has not been paid for: its payment is ", job->Text("state"));
  }
  if (job->Time("lease_until") > clock_()) return Cannot("this job is at work; ask when it ends");
  if (job->Text("method") == kCreditMethod) {
    refund.reference = refund.recipient;
  } else if (job->Text("reference").empty()) {
    return Cannot("this job's allowance has not been redeemed for it yet; ask again once it has");
  } else if (!std::ranges::contains(rails_, refund.rail)) {
    return Cannot("this job was paid on ", refund.rail, " (", job->Text("reference"),
                  "), where we have no key to send money with; pay it back there yourself");
  } else if (refund.IsToCard()) {
    refund.credential = job->Text("reference");
  }
  return refund;
}

absl::StatusOr<bool> Refunds::Store(const Refund& refund) {
  const auto store = [&](Transaction& sql) -> absl::StatusOr<bool> {
    sql.Query("SELECT FROM jobs WHERE id = $1 FOR UPDATE", {refund.job_id});
    const std::optional<Row> job = ReadJob(sql, refund.job_id);
    if (job && job->Flag("refunded")) return false;
    ABSL_RETURN_IF_ERROR(DraftFrom(job).status());
    ABSL_RETURN_IF_ERROR(AdjustAccount(sql, *job));
    sql.Execute(R"(
        WITH ended AS (UPDATE jobs SET refunded = true WHERE id = $1)
        INSERT INTO refunds (job_id, payment_id, amount, recipient, rail, credential, checked_block,
                             reference, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9))",
                {refund.job_id, refund.payment_id, refund.amount, refund.recipient, refund.rail,
                 Bytes{refund.credential}, refund.checked_block, refund.reference, clock_()});
    return true;
  };
  absl::StatusOr<bool> stored;
  ABSL_RETURN_IF_ERROR(database_.Transact([&](Transaction& sql) { stored = store(sql); }));
  return stored;
}

absl::StatusOr<int64_t> Refunds::Outstanding(const std::string& rail) {
  return database_.Transact([&](Transaction& sql) {
    return sql
        .QueryOne(R"(
        SELECT sum(amount) AS total FROM refunds
        WHERE proof_hash IS NULL AND reference = '' AND rail = $1)",
                  {rail})
        ->Integer("total");
  });
}

absl::StatusOr<std::vector<Refund>> Refunds::Unfinished() {
  return database_.Transact([&](Transaction& sql) {
    const std::vector<Row> rows = sql.Query(R"(
        SELECT * FROM refunds WHERE proof_hash IS NULL AND (reference <> '' OR rail = ANY($1))
        ORDER BY reference = '', created_at LIMIT 16)",
                                            {rails_});
    return std::vector(std::from_range, rows | std::views::transform(Refund::FromRow));
  });
}

absl::Status Refunds::RecordArrival(const Refund& refund, const Arrived& arrived) {
  return database_.Transact([&](Transaction& sql) {
    sql.Execute(
        "UPDATE refunds SET reference = $2, paid_block = $3 WHERE job_id = $1 AND reference = ''",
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
