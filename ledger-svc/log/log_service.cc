#include "ledger-svc/log/log_service.h"

#include <absl/strings/str_cat.h>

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

}  // namespace tollbox::ledger
