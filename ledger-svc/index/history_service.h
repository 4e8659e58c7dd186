#pragma once

#include "common/async/worker_pool.h"
#include "common/postgres/database.h"
#include "common/rpc/server.h"
#include "ledger-svc/index/stats_service.h"
#include "tollbox/history/v1/history.pb.h"

namespace tollbox::ledger {

// HistoryService, whose proto gives the contracts.
class HistoryService {
 public:
  explicit HistoryService(postgres::Database& database) : database_(database) {}

  // Adds StatsService too, which gives the public sums of the same index.
  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<history::v1::SearchJobsResponse>> SearchJobs(
      history::v1::SearchJobsRequest request);
  Task<absl::StatusOr<history::v1::GetStoryResponse>> GetStory(
      history::v1::GetStoryRequest request);
  Task<absl::StatusOr<history::v1::GetRevenueResponse>> GetRevenue(
      history::v1::GetRevenueRequest request);

  postgres::Database& database_;
  // Its own threads, so that a long search holds up no job.
  WorkerPool readers_{2, 64};
  StatsService stats_{database_};
};

}  // namespace tollbox::ledger
