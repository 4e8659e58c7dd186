#include "ledger-svc/log/tile_service.h"

#include "ledger-svc/log/handover.h"
#include "ledger-svc/log/tree.h"

namespace tollbox::ledger {

using postgres::Transaction;

void TileService::AddTo(rpc::Server& server) {
  server.Handle(*this, &TileService::GetTile, &TileService::GetConsistency,
                &TileService::ListHandovers);
}

Task<absl::StatusOr<tiles::v1::GetTileResponse>> TileService::GetTile(
    tiles::v1::GetTileRequest request) {
  const std::optional<tlog::Tile> tile = tlog::Tile::Parse(request.path());
  if (!tile) co_return absl::InvalidArgumentError("path must name a C2SP tile, such as 0/000.p/5");
  const auto read = [&](Transaction& sql) { return tree::ReadTile(sql, *tile); };
  tiles::v1::GetTileResponse response;
  CO_ASSIGN_OR_RETURN(*response.mutable_content(), co_await readers_.Read(read));
  co_return response;
}

Task<absl::StatusOr<tiles::v1::GetConsistencyResponse>> TileService::GetConsistency(
    tiles::v1::GetConsistencyRequest request) {
  const auto prove = [&](Transaction& sql) {
    return tree::ProveConsistency(sql, request.old_size(), request.new_size());
  };
  CO_ASSIGN_OR_RETURN(const auto hashes, co_await readers_.Read(prove));
  tiles::v1::GetConsistencyResponse response;
  response.mutable_hashes()->Assign(hashes.begin(), hashes.end());
  co_return response;
}

Task<absl::StatusOr<tiles::v1::ListHandoversResponse>> TileService::ListHandovers(
    tiles::v1::ListHandoversRequest) {
  CO_ASSIGN_OR_RETURN(const auto handovers, co_await readers_.Read(handover::List));
  tiles::v1::ListHandoversResponse response;
  for (const auto& [entry, proof] : handovers) {
    tiles::v1::Handover& listed = *response.add_handovers();
    listed.set_receipt(entry);
    listed.set_tlog_proof(proof);
  }
  co_return response;
}

}  // namespace tollbox::ledger
