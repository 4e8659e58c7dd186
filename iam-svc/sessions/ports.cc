#include "iam-svc/sessions/ports.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>

#include "iam-svc/sessions/records.h"
#include "iam-svc/store/rows.h"
#include "libs/crypto/crypto.h"

namespace tollbox::iam::sessions {
namespace {

using postgres::Bytes;
using postgres::Row;
using postgres::Transaction;

constexpr int kPrivateNamesKept = 64;

// Host names have no case.
auto HashOfName(std::string_view name) { return crypto::Sha256({absl::AsciiStrToLower(name)}); }

void AddName(Transaction& transaction, const v1::OpenPortRequest& request) {
  const std::string& id = request.session_id();
  const bool is_public = request.name().ends_with(id);
  transaction.Execute(
      R"(
      INSERT INTO session_ports (hash, session_id, port, job_id, is_public)
      VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING)",
      {Bytes{HashOfName(request.name())}, id, request.port(), request.job_id(), is_public});
  transaction.Execute("UPDATE session_ports SET job_id = $3 WHERE session_id = $1 AND port = $2",
                      {id, request.port(), request.job_id()});
  transaction.Execute(R"(
      DELETE FROM session_ports WHERE hash IN (
        SELECT hash FROM session_ports WHERE session_id = $1 AND NOT is_public
        ORDER BY sequence DESC OFFSET $2))",
                      {id, kPrivateNamesKept});
  transaction.Execute("UPDATE sessions SET had_port = true WHERE id = $1", {id});
}

}  // namespace

absl::StatusOr<v1::OpenPortResponse> OpenPort(Transaction& transaction,
                                              const v1::OpenPortRequest& request, absl::Time now) {
  const std::string& id = request.session_id();
  ABSL_RETURN_IF_ERROR(CheckId("name", request.name()));
  ABSL_RETURN_IF_ERROR(Apply(transaction, id, now, [&](Lifecycle& life) {
                         if (!life.IsLive()) return;
                         life.delivered = true;
                         AddName(transaction, request);
                       }).status());
  // Read again, for its new isolation.
  return With<v1::OpenPortResponse>(Apply(transaction, id, now, [](Lifecycle&) {}));
}

absl::StatusOr<v1::ClosePortResponse> ClosePort(Transaction& transaction,
                                                const v1::ClosePortRequest& request, absl::Time) {
  ABSL_RETURN_IF_ERROR(CheckId("session_id", request.session_id()));
  v1::ClosePortResponse response;
  response.set_was_open(
      transaction.Execute("DELETE FROM session_ports WHERE session_id = $1 AND port = $2",
                          {request.session_id(), request.port()}) > 0);
  return response;
}

absl::StatusOr<v1::FindPortResponse> FindPort(Transaction& transaction,
                                              const v1::FindPortRequest& request, absl::Time now) {
  v1::FindPortResponse response;
  const std::optional<Row> row = transaction.QueryOne(
      R"(
      SELECT sessions.*, port, job_id FROM session_ports JOIN sessions ON id = session_id
      WHERE hash = $1 OR session_id = $2 AND port = $3 LIMIT 1)",
      {Bytes{HashOfName(request.name())}, request.session_id(), request.port()});
  if (!row) return response;
  response.set_port(static_cast<int32_t>(row->Integer("port")));
  response.set_job_id(row->Text("job_id"));
  return With(ReadSession(transaction, *row, now), std::move(response));
}

}  // namespace tollbox::iam::sessions
