#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "common/postgres/transaction.h"
#include "tollbox/outbox/v1/outbox.pb.h"

// The store behind OutboxService, which keeps an admin entry until the ledger takes it.
namespace tollbox::iam::incidents {

absl::StatusOr<outbox::v1::SaveEventResponse> SaveEvent(postgres::Transaction& transaction,
                                                        const outbox::v1::SaveEventRequest& request,
                                                        absl::Time now);
absl::StatusOr<outbox::v1::ListEventsResponse> ListEvents(
    postgres::Transaction& transaction, const outbox::v1::ListEventsRequest& request,
    absl::Time now);
absl::StatusOr<outbox::v1::DeleteEventResponse> DeleteEvent(
    postgres::Transaction& transaction, const outbox::v1::DeleteEventRequest& request,
    absl::Time now);

}  // namespace tollbox::iam::incidents
