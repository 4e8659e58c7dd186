#pragma once

#include "common/postgres/database.h"
#include "common/telemetry/metrics.h"
#include "payment-svc/records/payment.h"

namespace tollbox::payment {

// Sets the gauges of the money that has yet to move, and says when to call again. Every replica
// reports the whole books, so read them with max(). While the database is down they keep their last
// values.
absl::Duration SampleBooks(postgres::Database& database, telemetry::Registry& metrics,
                           const Clock& clock);

}  // namespace tollbox::payment
