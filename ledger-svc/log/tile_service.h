#pragma once

#include "common/async/worker_pool.h"
#include "common/postgres/database.h"
#include "common/rpc/server.h"
#include "tollbox/tiles/v1/tiles.pb.h"

namespace tollbox::ledger {

// TileService, whose proto gives the contracts.
class TileService {
 public:
  explicit TileService(postgres::Database& database) : database_(database) {}

  void AddTo(rpc::Server& server);

  Task<absl::StatusOr<tiles::v1::GetTileResponse>> GetTile(tiles::v1::GetTileRequest request);
  Task<absl::StatusOr<tiles::v1::GetConsistencyResponse>> GetConsistency(
      tiles::v1::GetConsistencyRequest request);
  Task<absl::StatusOr<tiles::v1::ListHandoversResponse>> ListHandovers(
      tiles::v1::ListHandoversRequest request);

 private:
  postgres::Database& database_;
  // Its own threads, so that someone who copies the log holds up no job.
  WorkerPool readers_{2, 256};
};

}  // namespace tollbox::ledger
