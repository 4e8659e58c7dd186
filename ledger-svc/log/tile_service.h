#pragma once

#include "common/rpc/server/server.h"
#include "ledger-svc/log/readers.h"
#include "tollbox/tiles/v1/tiles.pb.h"

namespace tollbox::ledger {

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
