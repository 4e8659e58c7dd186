#pragma once

#include "common/rpc/server/server.h"
#include "ledger-svc/log/readers.h"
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

  Readers readers_;
};

}  // namespace tollbox::ledger
