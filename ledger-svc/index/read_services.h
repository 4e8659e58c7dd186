#pragma once

#include "common/async/worker_pool.h"
#include "common/postgres/database.h"
#include "common/rpc/server/server.h"
#include "ledger-svc/log/readers.h"
#include "tollbox/discovery/v1/discovery.pb.h"
#include "tollbox/history/v1/history.pb.h"

namespace tollbox::ledger {

// HistoryService, whose proto gives the contracts.
class HistoryService {
 public:
  explicit HistoryService(postgres::Database& database) : readers_(database, 2, 64) {}

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<history::v1::SearchJobsResponse>> SearchJobs(
      history::v1::SearchJobsRequest request);
  Task<absl::StatusOr<history::v1::GetStoryResponse>> GetStory(
      history::v1::GetStoryRequest request);
  Task<absl::StatusOr<history::v1::GetRevenueResponse>> GetRevenue(
      history::v1::GetRevenueRequest request);
  Task<absl::StatusOr<history::v1::PruneHistoryResponse>> PruneHistory(
      history::v1::PruneHistoryRequest request);

  Readers readers_;
};

// StatsService. Anyone may ask, so each job is counted only once in a process's life, and an idle
// log costs one row to read.
class StatsService {
 public:
  explicit StatsService(postgres::Database& database) : database_(database) {}

  void AddTo(rpc::Server& server);

  Task<absl::StatusOr<discovery::v1::GetStatsResponse>> GetStats(
      discovery::v1::GetStatsRequest request);

 private:
  absl::StatusOr<discovery::v1::GetStatsResponse> CatchUp();

  postgres::Database& database_;
  // As of its own log_size. Only the one reader touches it.
  discovery::v1::GetStatsResponse known_;
  WorkerPool reader_{1, 256};
};

}  // namespace tollbox::ledger
