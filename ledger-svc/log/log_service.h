#pragma once

#include "common/rpc/server/server.h"
#include "ledger-svc/log/readers.h"
#include "tollbox/ledger/v1/ledger.pb.h"

namespace tollbox::ledger {

// LogService, whose proto gives the contracts. It shows the rows as they are, damaged or not.
class LogService {
 public:
  explicit LogService(postgres::Database& database) : readers_(database, 2, 64) {}

  void AddTo(rpc::Server& server);

 private:
  Task<absl::StatusOr<v1::ReadLogResponse>> ReadLog(v1::ReadLogRequest request);
  Task<absl::StatusOr<v1::FindEntriesResponse>> FindEntries(v1::FindEntriesRequest request);

  Readers readers_;
};

}  // namespace tollbox::ledger
