#include "ledger-svc/ledger.h"

#include <absl/status/status_macros.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/postgres/transaction.h"
#include "common/telemetry/log.h"
#include "ledger-svc/index/private_index.h"
#include "ledger-svc/index/retention.h"
#include "ledger-svc/log/handover.h"
#include "libs/json/json.h"
#include "libs/tlog/merkle.h"

namespace tollbox::ledger {
namespace {

using postgres::BytesArray;
using postgres::Transaction;

// Stores the jobs' replies and redacted requests, which are private and expire.
void InsertResults(Transaction& transaction, std::span<const Written> written,
                   absl::Time expires_at) {
  std::vector<std::string> job_ids, salts, replies, requests;
  for (const Written& each : written) {
    const v1::AppendJobRequest* job = each.record->job;
    if (job == nullptr) continue;
    job_ids.push_back(job->job_id());
    salts.push_back(job->result().salt());
    replies.push_back(job->result().reply_json());
    requests.push_back(job->request_json());
  }
  if (job_ids.empty()) return;
  transaction.Execute(
      R"(INSERT INTO results (job_id, salt, reply, request, expires_at)
         SELECT *, $5::timestamptz FROM unnest($1::text[], $2::bytea[], $3::bytea[], $4::bytea[]))",
      {job_ids, BytesArray{salts}, BytesArray{replies}, BytesArray{requests}, expires_at});
}

// Nothing once the result has expired, whether or not it has been deleted yet.
std::optional<v1::Result> FindResult(Transaction& transaction, std::string_view job_id,
                                     absl::Time now) {
  const std::optional<postgres::Row> row = transaction.QueryOne(
      "SELECT salt, reply FROM results WHERE job_id = $1 AND expires_at > $2", {job_id, now});
  if (!row) return std::nullopt;
  v1::Result result;
  result.set_salt(row->Bytes("salt"));
  result.set_reply_json(row->Bytes("reply"));
  return result;
}

// Deletes up to `most` expired results, and says how many. Replicas do not wait for each other.
int64_t DeleteExpiredResults(Transaction& transaction, absl::Time now, int64_t most) {
  return transaction.Execute(
      R"(DELETE FROM results WHERE job_id = ANY(ARRAY(
           SELECT job_id FROM results WHERE expires_at <= $1
           ORDER BY expires_at LIMIT $2 FOR UPDATE SKIP LOCKED)))",
      {now, most});
}

constexpr int kReaderThreads = 4;
constexpr size_t kMaxQueuedReads = 1024;
constexpr int64_t kRowsPerSweep = 500;
constexpr absl::Duration kSweepInterval = absl::Minutes(1);

AppendResult Classify(const absl::StatusOr<tree::Leaf>& leaf) {
  if (leaf.ok()) return leaf->repeated ? AppendResult::kRepeated : AppendResult::kWritten;
  return absl::IsResourceExhausted(leaf.status()) ? AppendResult::kOverloaded
                                                  : AppendResult::kFailed;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Ledger>> Ledger::Open(postgres::Database& database,
                                                     const LogKeys& keys, Metrics& metrics,
                                                     Options options) {
  std::unique_ptr<Ledger> ledger(new Ledger(database, keys, metrics, std::move(options)));
  ABSL_RETURN_IF_ERROR(ledger->fork_guard_.Admit(keys));
  const auto open = [&](Transaction& transaction) -> absl::StatusOr<uint64_t> {
    ABSL_RETURN_IF_ERROR(handover::TakeOver(transaction, keys, ledger->options_.clock()));
    return tree::Open(transaction, keys);
  };
  ABSL_ASSIGN_OR_RETURN(const uint64_t size, Flatten(database.Transact(open)));
  ABSL_RETURN_IF_ERROR(ledger->CheckHealth());
  log::Info("log opened", {{"log_key", keys.current.verifier().ToString()}, {"size", size}});
  return ledger;
}

Ledger::Ledger(postgres::Database& database, LogKeys keys, Metrics& metrics, Options options)
    : database_(database),
      keys_(std::move(keys)),
      metrics_(metrics),
      options_(std::move(options)),
      fork_guard_(database, options_.fork_guard),
      readers_(database, kReaderThreads, kMaxQueuedReads),
      appends_(std::bind_front(&Ledger::Commit, this), options_.bounds,
               [&metrics](size_t queued) { metrics.queued.Set(static_cast<double>(queued)); }) {}

Task<absl::StatusOr<tree::Leaf>> Ledger::AppendJob(const v1::AppendJobRequest& job) {
  Record record{.time = options_.clock(), .job = &job, .bytes = job.ByteSizeLong()};
  CO_ASSIGN_OR_RETURN(record.entry, JobEntry(job, record.time));
  co_return co_await Append(std::move(record));
}

Task<absl::StatusOr<tree::Leaf>> Ledger::AppendSettlement(
    const v1::AppendSettlementRequest& settlement) {
  Record record{
      .time = options_.clock(), .settlement = &settlement, .bytes = settlement.ByteSizeLong()};
  CO_ASSIGN_OR_RETURN(record.entry, SettlementEntry(settlement, record.time));
  co_return co_await Append(std::move(record));
}

Task<absl::StatusOr<tree::Leaf>> Ledger::AppendRefund(const v1::AppendRefundRequest& refund) {
  Record record{.time = options_.clock(), .bytes = refund.ByteSizeLong()};
  CO_ASSIGN_OR_RETURN(record.entry, RefundEntry(refund, record.time));
  co_return co_await Append(std::move(record));
}

Task<absl::StatusOr<tree::Leaf>> Ledger::AppendInput(const v1::AppendInputRequest& input) {
  Record record{.time = options_.clock(), .bytes = input.ByteSizeLong()};
  CO_ASSIGN_OR_RETURN(record.entry, InputEntry(input, record.time));
  co_return co_await Append(std::move(record));
}

Task<absl::StatusOr<tree::Leaf>> Ledger::AppendEvent(const v1::AppendEventRequest& event) {
  Record record{.time = options_.clock(), .event = &event, .bytes = event.ByteSizeLong()};
  CO_ASSIGN_OR_RETURN(record.entry, EventEntry(event, record.time));
  co_return co_await Append(std::move(record));
}

Task<absl::StatusOr<tree::Leaf>> Ledger::Append(Record record) {
  absl::StatusOr<tree::Leaf> leaf = co_await appends_.Submit(&record, record.bytes);
  metrics_.appends[Classify(leaf)].Increment();
  co_return leaf;
}

absl::StatusOr<std::vector<tree::Leaf>> Ledger::Commit(std::span<const Record* const> records) {
  const absl::Time start = absl::Now();
  absl::StatusOr<tree::Growth> growth = Flatten(database_.TransactByKey(
      [&](Transaction& transaction) { return Write(transaction, records); }));
  metrics_.commit_seconds.Observe(absl::ToDoubleSeconds(absl::Now() - start));
  if (!growth.ok()) return growth.status();
  fork_guard_.Remember({keys_.current.verifier().name(), growth->size, growth->root});
  metrics_.tree_size.Set(static_cast<double>(growth->size));
  return std::move(growth->leaves);
}

absl::StatusOr<tree::Growth> Ledger::Write(Transaction& transaction,
                                           std::span<const Record* const> records) const {
  std::vector<const Entry*> entries;
  entries.reserve(records.size());
  for (const Record* record : records) entries.push_back(&record->entry);
  ABSL_ASSIGN_OR_RETURN(tree::Growth growth,
                        tree::Append(transaction, entries, keys_, fork_guard_.newest()));

  std::vector<Written> written;
  for (size_t i = 0; i < records.size(); ++i) {
    if (!growth.leaves[i].repeated) written.push_back({records[i], growth.leaves[i].index});
  }
  InsertResults(transaction, written, options_.clock() + options_.result_ttl);
  private_index::Insert(transaction, written);
  return growth;
}

Task<absl::StatusOr<v1::StoredJob>> Ledger::GetJob(std::string_view job_id) {
  CO_RETURN_IF_ERROR(CheckId("job_id", job_id));
  const auto find = [&](Transaction& transaction) -> absl::StatusOr<v1::StoredJob> {
    const std::optional<std::string> text = tree::FindEntry(transaction, kJobKind, job_id);
    if (!text) return absl::NotFoundError("the job has no receipt");
    const json::Value receipt = json::Parse(*text).value_or(nullptr);
    v1::StoredJob job;
    job.set_proof_hash(tlog::LeafHash(*text));
    job.set_payment_protocol(receipt["payment"]["protocol"].Text());
    if (std::optional<v1::Result> result = FindResult(transaction, job_id, options_.clock())) {
      *job.mutable_result() = *std::move(result);
    }
    return job;
  };
  co_return co_await readers_.Read(find);
}

Task<absl::StatusOr<tree::ProvenEntry>> Ledger::Prove(std::string_view leaf_hash) {
  return readers_.Read(
      [leaf_hash](Transaction& transaction) { return tree::Prove(transaction, leaf_hash); });
}

Task<absl::StatusOr<std::string>> Ledger::LatestCheckpoint() {
  return readers_.Read(tree::LatestCheckpoint);
}

absl::Status Ledger::CheckHealth() {
  ABSL_RETURN_IF_ERROR(database_.Health());
  const absl::Status status = fork_guard_.Patrol();
  if (status.ok() || absl::IsDataLoss(status)) metrics_.rolled_back.Set(status.ok() ? 0 : 1);
  metrics_.tree_size.Set(static_cast<double>(fork_guard_.newest().size));
  return status;
}

absl::Duration Ledger::Sweep() {
  const absl::Time now = options_.clock();
  int64_t results = 0, anonymous = 0;
  const absl::Status swept = database_.Transact([&](Transaction& transaction) {
    results = DeleteExpiredResults(transaction, now, kRowsPerSweep);
    anonymous =
        retention::ExpireAnonymous(transaction, now - options_.anonymous_ttl, kRowsPerSweep);
  });
  if (!swept.ok()) {
    log::Warning("cannot delete what has expired", {{"error", swept}});
    return kSweepInterval;
  }
  metrics_.expired_results.Increment(static_cast<double>(results));
  return std::max(results, anonymous) >= kRowsPerSweep ? absl::ZeroDuration() : kSweepInterval;
}

}  // namespace tollbox::ledger
