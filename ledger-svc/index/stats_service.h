#pragma once

#include "common/async/worker_pool.h"
#include "common/postgres/database.h"
#include "common/rpc/server/server.h"
#include "tollbox/discovery/v1/discovery.pb.h"

namespace tollbox::ledger {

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
