#include "ledger-svc/index/history_service.h"

#include <absl/time/clock.h>

#include "ledger-svc/index/search.h"

namespace tollbox::ledger {

using postgres::Transaction;

void HistoryService::AddTo(rpc::Server& server) {
  server.Handle(*this, &HistoryService::SearchJobs, &HistoryService::GetStory,
                &HistoryService::GetRevenue);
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

}  // namespace tollbox::ledger
