#include "iam-svc/incidents/outbox_service.h"

namespace tollbox::iam {
namespace {

using namespace outbox::v1;

constexpr int64_t kMaxWaitingEvents = 10'000;

}  // namespace

void OutboxService::AddTo(rpc::Server& server) {
  server.Handle(*this, &OutboxService::Save, &OutboxService::List, &OutboxService::Delete);
}

Task<absl::StatusOr<SaveEventResponse>> OutboxService::Save(SaveEventRequest request) {
  return store_.Transact(
      [request](postgres::Transaction& sql, absl::Time) -> absl::StatusOr<SaveEventResponse> {
        if (sql.QueryOne("SELECT count(*) FROM outbox")->Integer("count") >= kMaxWaitingEvents) {
          return absl::ResourceExhaustedError("too many admin entries wait for the ledger");
        }
        sql.Execute("INSERT INTO outbox (event_id, event) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                    {request.event_id(), postgres::Bytes{request.event()}});
        return SaveEventResponse();
      });
}

Task<absl::StatusOr<ListEventsResponse>> OutboxService::List(ListEventsRequest) {
  return store_.Transact([](postgres::Transaction& sql, absl::Time) {
    ListEventsResponse response;
    for (const auto& row : sql.Query("SELECT event FROM outbox ORDER BY position LIMIT 100")) {
      response.add_events(row.Bytes("event"));
    }
    return absl::StatusOr<ListEventsResponse>(std::move(response));
  });
}

Task<absl::StatusOr<DeleteEventResponse>> OutboxService::Delete(DeleteEventRequest request) {
  return store_.Transact([request](postgres::Transaction& sql, absl::Time) {
    sql.Execute("DELETE FROM outbox WHERE event_id = $1", {request.event_id()});
    return absl::StatusOr<DeleteEventResponse>(DeleteEventResponse());
  });
}

}  // namespace tollbox::iam
