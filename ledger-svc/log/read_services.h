#pragma once

#include "common/rpc/server/server.h"
#include "ledger-svc/log/readers.h"
#include "tollbox/ledger/v1/ledger.pb.h"
#include "tollbox/tiles/v1/tiles.pb.h"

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

// TileService, whose proto gives the contracts.
class TileService {
 public:
  explicit TileService(postgres::Database& database) : readers_(database, 2, 256) {}

  void AddTo(rpc::Server& server);

  Task<absl::StatusOr<tiles::v1::GetTileResponse>> GetTile(tiles::v1::GetTileRequest request);
  Task<absl::StatusOr<tiles::v1::GetConsistencyResponse>> GetConsistency(
      tiles::v1::GetConsistencyRequest request);
  Task<absl::StatusOr<tiles::v1::ListHandoversResponse>> ListHandovers(
      tiles::v1::ListHandoversRequest request);

 private:
  Readers readers_;
};

}  // namespace tollbox::ledger
