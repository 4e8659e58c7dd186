#include "payment-svc/books/retention.h"

#include <absl/status/status_macros.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <array>
#include <map>

#include "common/postgres/column.h"
#include "common/telemetry/log.h"
#include "libs/json/json.h"
#include "payment-svc/books/pruner.h"
#include "payment-svc/records/job_store.h"
#include "payment-svc/records/lock.h"
#include "payment-svc/records/pruned_jobs.h"
#include "tollbox/history/v1/history.pb.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::payment::retention {
namespace {

using postgres::Row;
using postgres::Transaction;

// The ledger is asked about two subjects for each.
constexpr size_t kJobsPerPage = kMostReceipts / 2;
// How many rows one statement may look through for them.
constexpr int kRowsPerScan = 4096;

struct Pruned {
  int64_t count = 0;
  // Empty at the end of a pass.
  std::string next;
};

// The jobs that are closed as far as the books know, each with its row of `charges`. These stay:
// what may yet be refunded (a session's time) or disputed (a card, which has no block), the
// payments that secure an allowance, and a debt whose redemption some allowance of its wallet has
// yet to see on the chain.
constexpr char kClosedJobs[] = R"(
    SELECT jobs.id AS job, charge.* FROM jobs
    LEFT JOIN LATERAL (SELECT * FROM charges WHERE id = payment_id OFFSET 0) AS charge ON true
    WHERE alive_at < $1 AND lease_until IS NULL
      AND NOT EXISTS (SELECT FROM payments
                      WHERE job_id = jobs.id AND id IS DISTINCT FROM jobs.payment_id OFFSET 0)
      AND (payment_id IS NULL OR (
        delivered AND state = 'paid' AND paid_at < $1 AND reference <> ''
        AND (account_id IS NOT NULL OR paid_block > 0)
        AND operation NOT IN ('sandbox_start', 'sandbox_extend')
        AND NOT EXISTS (SELECT FROM credits WHERE job_id = jobs.id OFFSET 0)
        AND NOT EXISTS (SELECT FROM refunds WHERE job_id = jobs.id OFFSET 0)
        AND NOT EXISTS (SELECT FROM allowances
                        WHERE rail = charge.rail AND wallet = charge.payer OFFSET 0)
        AND NOT EXISTS (SELECT FROM outbox WHERE payment_id = charge.id OFFSET 0)
        AND NOT EXISTS (
          SELECT FROM debts JOIN allowances AS own ON own.id = allowance_id
          JOIN allowances AS sibling USING (rail, wallet)
          WHERE payment_id = charge.id AND (debts.paid_block <= sibling.block) IS NOT TRUE
          OFFSET 0))))";

// Leaves out each paid job that the log does not vouch for, so that the audit still finds it.
absl::Status KeepLogged(const audit::Sources& sources, std::vector<Row>& jobs) {
  ledger::v1::FindEntriesRequest request;
  for (const Row& job : jobs) {
    if (job.IsNull("id")) continue;
    request.add_subjects(job.Text("job"));
    request.add_subjects(job.Text("id"));
  }
  if (request.subjects().empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const auto found,
                        SyncWait(sources.ledger.Call<ledger::v1::FindEntriesResponse>(
                            request, audit::kLedgerTimeout)));
  std::map<std::pair<std::string, std::string>, json::Value> entries;
  for (const ledger::v1::LogEntry& entry : found.entries()) {
    entries[{entry.kind(), entry.subject()}] = json::Parse(entry.text()).value_or(json::Value());
  }
  std::erase_if(jobs, [&](const Row& job) {
    if (job.IsNull("id")) return false;
    const json::Value& receipt = entries[{"job", job.Text("job")}];
    const json::Value& settlement = entries[{"settlement", job.Text("id")}];
    return !audit::SameTerms(receipt["payment"], job) ||
           !audit::SameTerms(settlement["payment"], job) ||
           settlement["reference"].Text() != job.Text("reference");
  });
  return absl::OkStatus();
}

// Deletes those that are still closed, and says how many.
int64_t DeleteJobs(Transaction& sql, const std::vector<std::string>& job_ids, absl::Time before) {
  // An order that has found a payment or a key, under these locks, counts on finding its job.
  const std::vector<Row> names = sql.Query(R"(
      SELECT payer FROM jobs WHERE id = ANY($1::uuid[])
      UNION SELECT payer FROM idempotency_keys WHERE job_id = ANY($1)
      UNION SELECT unnest(ARRAY[id, payer]) FROM payments WHERE job_id = ANY($1))",
                                           {job_ids});
  Lock(sql, postgres::Column(names, [](const Row& row) { return row.Text("payer"); }));
  sql.Query("SELECT FROM jobs WHERE id = ANY($1::uuid[]) ORDER BY id FOR UPDATE", {job_ids});
  const std::vector<Row> closed =
      sql.Query(absl::StrCat(kClosedJobs, " AND jobs.id = ANY($2::uuid[])"), {before, job_ids});
  pruned_jobs::Replace(sql,
                       postgres::Column(closed, [](const Row& job) { return job.Text("id"); }));
  for (const Row& job : closed) job_store::Delete(sql, job.Text("job"));
  return std::ssize(closed);
}

absl::StatusOr<Pruned> PruneJobs(const audit::Sources& sources, absl::Time before,
                                 const std::string& cursor) {
  const std::string start = cursor.empty() ? std::string(32, '0') : cursor;
  Pruned pruned;
  ABSL_ASSIGN_OR_RETURN(std::vector<Row> jobs, sources.database.Transact([&](Transaction& sql) {
    const std::optional<Row> end = sql.QueryOne(
        "SELECT id FROM jobs WHERE id > $1 ORDER BY id OFFSET $2 LIMIT 1", {start, kRowsPerScan});
    pruned.next = end ? end->Text("id") : "";
    return sql.Query(
        absl::StrCat(kClosedJobs, " AND jobs.id > $2 AND jobs.id <= $3 ORDER BY jobs.id LIMIT $4"),
        {before, start, end ? pruned.next : std::string(32, 'f'), kJobsPerPage});
  }));
  if (jobs.size() == kJobsPerPage) pruned.next = jobs.back().Text("job");
  ABSL_RETURN_IF_ERROR(KeepLogged(sources, jobs));
  if (jobs.empty()) return pruned;
  const auto ids = postgres::Column(jobs, [](const Row& job) { return job.Text("job"); });
  ABSL_ASSIGN_OR_RETURN(pruned.count, sources.database.Transact([&](Transaction& sql) {
    return DeleteJobs(sql, ids, before);
  }));
  return pruned;
}

// A transaction that was mined long ago is never sent again. The audit reads a redemption's.
absl::StatusOr<Pruned> PruneTransactions(const audit::Sources& sources, absl::Time before,
                                         const std::string& cursor) {
  return sources.database.Transact([&](Transaction& sql) {
    const Row page = *sql.QueryOne(R"(
        WITH page AS (
          SELECT id, open, metered FROM transactions WHERE id > $1 ORDER BY id LIMIT $3),
        old AS (
          SELECT id FROM page
          WHERE NOT open AND metered
            AND (SELECT max(signed_at) FROM transaction_attempts WHERE transaction_id = page.id) < $2
            AND NOT EXISTS (SELECT FROM redemptions WHERE transaction_id = page.id)
            AND NOT EXISTS (SELECT FROM payments WHERE transaction_id = page.id AND state = 'sent')),
        signings AS (
          DELETE FROM transaction_attempts WHERE transaction_id = ANY(ARRAY(SELECT id FROM old))),
        gone AS (DELETE FROM transactions WHERE id = ANY(ARRAY(SELECT id FROM old)) RETURNING id)
        SELECT max(id) AS last, (SELECT count(*) FROM gone) AS count FROM page)",
                                   {cursor.empty() ? "0" : cursor, before, kRowsPerScan});
    return Pruned{page.Integer("count"), page.Text("last")};
  });
}

absl::StatusOr<Pruned> PruneHistory(const audit::Sources& sources, absl::Time before,
                                    const std::string& cursor) {
  history::v1::PruneHistoryRequest request;
  request.mutable_before()->set_seconds(absl::ToUnixSeconds(before));
  request.set_page_token(cursor);
  ABSL_ASSIGN_OR_RETURN(const auto page,
                        SyncWait(sources.ledger.Call<history::v1::PruneHistoryResponse>(
                            request, audit::kLedgerTimeout)));
  return Pruned{page.deleted(), page.next_page_token()};
}

constexpr std::array kPasses = {std::pair("jobs", &PruneJobs),
                                std::pair("transactions", &PruneTransactions),
                                std::pair("history", &PruneHistory)};

}  // namespace

absl::Status PrunePage(const audit::Sources& sources, absl::Time before,
                       books::v1::PruneResponse& progress) {
  if (before > sources.clock() - Pruner::kRetention || before < absl::UnixEpoch()) {
    return absl::InvalidArgumentError(
        "give a time that is at least 3 days ago: newer jobs may still be repeated");
  }
  const std::pair<std::string, std::string> token =
      absl::StrSplit(progress.next_page_token(), absl::MaxSplits(':', 1));
  size_t pass = 0;
  if ((!token.first.empty() && !absl::SimpleAtoi(token.first, &pass)) || pass >= kPasses.size()) {
    return absl::InvalidArgumentError("page_token must be empty, or an earlier reply's");
  }
  const auto& [what, prune] = kPasses[pass];
  ABSL_ASSIGN_OR_RETURN(const Pruned pruned, prune(sources, before, token.second));
  (*progress.mutable_deleted())[what] += pruned.count;
  if (pruned.next.empty()) ++pass;
  progress.set_next_page_token(pass < kPasses.size() ? absl::StrCat(pass, ":", pruned.next) : "");
  return absl::OkStatus();
}

absl::Duration Horizon::Step() {
  const absl::Status status = PrunePage(sources_, sources_.clock() - age_, progress_);
  if (!status.ok()) {
    // The ledger may only be starting.
    log::Info("pruning has to wait", {{"cause", status}});
    return absl::Seconds(10);
  }
  if (!progress_.next_page_token().empty()) return absl::Milliseconds(20);
  log::Info("pruned",
            {{"deleted", absl::StrJoin(progress_.deleted(), ", ", absl::PairFormatter(": "))}});
  progress_.Clear();
  return absl::Hours(6);
}

}  // namespace tollbox::payment::retention
