#include "ledger-svc/index/read_services.h"

#include <absl/status/status_macros.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "common/rpc/time.h"
#include "ledger-svc/index/private_index.h"
#include "ledger-svc/index/retention.h"

namespace tollbox::ledger {
namespace {

using discovery::v1::GetStatsResponse;
using postgres::Row;
using postgres::Transaction;

// A long log is counted in steps, so that no statement runs for long.
constexpr int64_t kEntriesPerStep = 1'000'000;

// Entries commit in order, so a range below the head's size never changes.
GetStatsResponse Advance(Transaction& sql, GetStatsResponse stats, int64_t size) {
  const Row row = *sql.QueryOne(R"(
      SELECT (SELECT count(*) FROM entries WHERE kind = 'job' AND index >= $1 AND index < $2) AS added,
             avg(elapsed_micros)::bigint AS mean,
             percentile_disc(0.5) WITHIN GROUP (ORDER BY elapsed_micros) AS median
      FROM (SELECT elapsed_micros FROM jobs WHERE entry_index < $2
            ORDER BY entry_index DESC LIMIT 1000) AS latest)",
                                {stats.log_size(), size});
  stats.set_executions(stats.executions() + row.Integer("added"));
  stats.set_log_size(size);
  if (row.IsNull("mean")) return stats;
  *stats.mutable_mean_latency() = rpc::ToProto(absl::Microseconds(row.Integer("mean")));
  *stats.mutable_median_latency() = rpc::ToProto(absl::Microseconds(row.Integer("median")));
  return stats;
}

Row ReadHead(Transaction& sql) { return *sql.QueryOne("SELECT size, verifier_key FROM head"); }

}  // namespace

void HistoryService::AddTo(rpc::Server& server) {
  server.Handle(*this, &HistoryService::SearchJobs, &HistoryService::GetStory,
                &HistoryService::GetRevenue, &HistoryService::PruneHistory);
  server.Restrict({"PruneHistory"}, {"payment"});
}

Task<absl::StatusOr<history::v1::SearchJobsResponse>> HistoryService::SearchJobs(
    history::v1::SearchJobsRequest request) {
  co_return co_await readers_.Read(
      [&](Transaction& sql) { return private_index::Search(sql, request); });
}

Task<absl::StatusOr<history::v1::GetStoryResponse>> HistoryService::GetStory(
    history::v1::GetStoryRequest request) {
  co_return co_await readers_.Read([&](Transaction& sql) {
    return private_index::Story(sql, request.proof_hash(), absl::Now());
  });
}

Task<absl::StatusOr<history::v1::GetRevenueResponse>> HistoryService::GetRevenue(
    history::v1::GetRevenueRequest request) {
  co_return co_await readers_.Read(
      [&](Transaction& sql) { return private_index::Revenue(sql, request.period()); });
}

Task<absl::StatusOr<history::v1::PruneHistoryResponse>> HistoryService::PruneHistory(
    history::v1::PruneHistoryRequest request) {
  co_return co_await readers_.Read(
      [&](Transaction& sql) { return retention::Prune(sql, request); });
}

void StatsService::AddTo(rpc::Server& server) { server.Handle(*this, &StatsService::GetStats); }

Task<absl::StatusOr<GetStatsResponse>> StatsService::GetStats(discovery::v1::GetStatsRequest) {
  co_return co_await reader_.Run([this] { return CatchUp(); });
}

absl::StatusOr<GetStatsResponse> StatsService::CatchUp() {
  ABSL_ASSIGN_OR_RETURN(const Row head, database_.Transact(ReadHead));
  const int64_t size = head.Integer("size");
  // The database was restored from a backup.
  if (size < known_.log_size()) known_.Clear();
  known_.set_log_key(head.Text("verifier_key"));
  while (known_.log_size() < size) {
    const int64_t next = std::min(size, known_.log_size() + kEntriesPerStep);
    ABSL_ASSIGN_OR_RETURN(
        known_, database_.Transact([&](Transaction& sql) { return Advance(sql, known_, next); }));
  }
  return known_;
}

}  // namespace tollbox::ledger
