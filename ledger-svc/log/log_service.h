#pragma once

#include "common/async/worker_pool.h"
#include "common/postgres/database.h"
#include "common/rpc/server.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::ledger {

// LogService, whose proto gives the contracts. It shows the rows as they are, damaged or not.
class LogService {
 public:
  explicit LogService(postgres::Database& database) : database_(database) {}

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<v1::ReadLogResponse>> ReadLog(v1::ReadLogRequest request);
  Task<absl::StatusOr<v1::FindEntriesResponse>> FindEntries(v1::FindEntriesRequest request);

  postgres::Database& database_;
  // Its own threads, so that an audit holds up no proof.
  WorkerPool readers_{2, 64};
};

}  // namespace tollbox::ledger
