#include "ledger-svc/log/read_services.h"

#include <absl/strings/str_cat.h>

#include "ledger-svc/log/handover.h"
#include "ledger-svc/log/tree.h"

namespace tollbox::ledger {
namespace {

using postgres::Row;
using postgres::Transaction;

constexpr int kPageSize = 256;

void Fill(v1::LogEntry& entry, const Row& row) {
  entry.set_index(row.Integer("index"));
  entry.set_kind(row.Text("kind"));
  entry.set_subject(row.Text("subject"));
  entry.set_text(row.Bytes("entry"));
  entry.set_hashes(row.Bytes("leaf_hash") + row.Bytes("subtrees"));
}

v1::ReadLogResponse ReadPage(Transaction& sql, int64_t start) {
  v1::ReadLogResponse page;
  for (const Row& row : sql.Query("SELECT * FROM entries WHERE index >= $1 ORDER BY index LIMIT $2",
                                  {start, kPageSize})) {
    Fill(*page.add_entries(), row);
  }
  page.set_more(page.entries_size() == kPageSize);
  // Read after the entries, so that it covers them.
  if (const std::optional<Row> head = sql.QueryOne("SELECT checkpoint FROM head")) {
    page.set_checkpoint(head->Bytes("checkpoint"));
  }
  return page;
}

v1::FindEntriesResponse Find(Transaction& sql, const std::vector<std::string>& subjects) {
  v1::FindEntriesResponse found;
  for (const Row& row : sql.Query("SELECT * FROM entries WHERE subject = ANY($1)", {subjects})) {
    Fill(*found.add_entries(), row);
  }
  return found;
}

}  // namespace

void LogService::AddTo(rpc::Server& server) {
  server.Handle(*this, &LogService::ReadLog, &LogService::FindEntries);
}

Task<absl::StatusOr<v1::ReadLogResponse>> LogService::ReadLog(v1::ReadLogRequest request) {
  co_return co_await readers_.Read(
      [&](Transaction& sql) { return ReadPage(sql, request.start()); });
}

Task<absl::StatusOr<v1::FindEntriesResponse>> LogService::FindEntries(
    v1::FindEntriesRequest request) {
  if (request.subjects_size() > kPageSize) {
    co_return absl::InvalidArgumentError(absl::StrCat("give at most ", kPageSize, " subjects"));
  }
  const std::vector<std::string> subjects(request.subjects().begin(), request.subjects().end());
  co_return co_await readers_.Read([&](Transaction& sql) { return Find(sql, subjects); });
}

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
