#include "iam-svc/incidents/outbox.h"

namespace tollbox::iam::incidents {

absl::StatusOr<outbox::v1::SaveEventResponse> SaveEvent(postgres::Transaction& transaction,
                                                        const outbox::v1::SaveEventRequest& request,
                                                        absl::Time) {
  constexpr int64_t kMaxWaitingEvents = 10'000;
  if (transaction.QueryOne("SELECT count(*) FROM outbox")->Integer("count") >= kMaxWaitingEvents) {
    return absl::ResourceExhaustedError("too many admin entries wait for the ledger");
  }
  transaction.Execute("INSERT INTO outbox (event_id, event) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                      {request.event_id(), postgres::Bytes{request.event()}});
  return outbox::v1::SaveEventResponse();
}

absl::StatusOr<outbox::v1::ListEventsResponse> ListEvents(postgres::Transaction& transaction,
                                                          const outbox::v1::ListEventsRequest&,
                                                          absl::Time) {
  outbox::v1::ListEventsResponse response;
  for (const auto& row :
       transaction.Query("SELECT event FROM outbox ORDER BY position LIMIT 100")) {
    response.add_events(row.Bytes("event"));
  }
  return response;
}

absl::StatusOr<outbox::v1::DeleteEventResponse> DeleteEvent(
    postgres::Transaction& transaction, const outbox::v1::DeleteEventRequest& request, absl::Time) {
  transaction.Execute("DELETE FROM outbox WHERE event_id = $1", {request.event_id()});
  return outbox::v1::DeleteEventResponse();
}

}  // namespace tollbox::iam::incidents
